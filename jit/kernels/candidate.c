#include "jit/kernels/candidate.h"

#include "jit/base/util.h"

#include <stdio.h>

unsigned candidate_kind(const struct candidate *c)
{
    const struct tiling *t = &c->tiling;
    const bool traits[] = {
        c->swapped,
        c->splits > 1,
        c->chunk_k > 0,
        t->ping_pong,
        t->cluster_m > 1,
        t->cluster_n > 1,
        t->cluster_k > 1,
        t->warps_m > 4,
        t->warps_m > 8,
        t->warps_k > 1,
        t->residents > 1,
        t->cluster_m * t->cluster_n * t->cluster_k > 2,
        t->by_tma,
        t->patch.by_mma,
        t->patch.items && t->stages > 1,
        t->cluster_m * t->cluster_n > 4,
        t->whole_rows,
    };
    unsigned kind = 0;
    while (families[kind] != c->family && (int)kind + 1 < family_count)
        kind++;
    kind = (kind * REPACK_COUNT + c->repack_a) * REPACK_COUNT + c->repack_b;
    kind = kind * FINISHING_COUNT + c->finishing;
    for (int i = 0; i < COUNT_OF(traits); i++)
        kind = kind * 2 + traits[i];
    return kind;
}

struct candidate_name candidate_name(const struct candidate *c)
{
    static const char *const a_copies[] = {"", " align-a", " transpose-a", " interleave-a"};
    static const char *const b_copies[] = {"", " align-b", " transpose-b", " interleave-b"};
    static const char *const finishings[] = {"", " finish", " strips", " folded"};
    static const struct candidate_name chores[] = {
        {"pack weights"}, {"route"}, {"convert weights"}};
    if (!c->family)
        return chores[c->chore];
    char tiling[56], splits[18] = "";
    c->family->describe(&c->tiling, tiling, sizeof tiling);
    if (c->splits > 1)
        snprintf(splits, sizeof splits, " split%d", c->splits);
    struct candidate_name name;
    snprintf(name.text, sizeof name.text, "%.8s %s%s%s%s%s%s%s", c->family->name, tiling,
             c->swapped ? " swap" : "", splits, a_copies[c->repack_a], b_copies[c->repack_b],
             c->chunk_k > 0 ? " chunked" : "", finishings[c->finishing]);
    return name;
}
