# The sweep again, for the families that it takes only by name. Without a GPU these run the host's
# emulation of their instructions.
sweeps = {
  'mma': ['mma', ''],
  'mma-fp8': ['mma', 'fp8'],
  'mma-grouped': ['mma', 'group'],
  'mma-tf32': ['mma', 'tf32'],
  'mma-weights': ['mma', 'a16'],
  'mfma': ['mfma', ''],
  'mfma-fp8': ['mfma', 'fp8'],
  'ffma': ['ffma', ''],
}
foreach name, choice : sweeps
  test(
    name,
    test_programs['sweep'],
    env: {'JIT_GEMM_TEST_FAMILIES': choice[0], 'JIT_GEMM_SWEEP_CLASS': choice[1]},
    suite: 'families',
    timeout: 600,
  )
endforeach

# Each of these has a sample of its own: a family, classes, candidates, and how
# many. Sanitizers take a few of each.
uncopied = '(stages[0-9]+|cluster[0-9x]+|paired|swap)$'
in_fp4 = '(interleave|align)-a'
counted_sweeps = {
  'bf16x6': ['bf16x6', '', '', 8],
  'cdna4': ['cdna4', '', '', 6],
  'cdna4-fp8': ['cdna4', 'fp8', '', 4],
  'cdna4-mixed-fp8': ['cdna4', 'fp8-(row-fast|block-lines-batch)', '', 2],
  'cdna4-w4a4': ['cdna4', 'w4a4', in_fp4, 2],
  'cdna4-w4a8': ['cdna4', 'w4a8-e4m3|offsets', '', 2],
  'cdna4-weights': ['cdna4', 'group32', '', 2],
  'cdna4-tabled': ['cdna4', 'nvfp4|group48', '', 2],
  'cdna4-mxfp4': ['cdna4', 'mxfp4-packed', '', 1],
  'dmfma': ['dmfma', '', '', 8],
  'dmma': ['dmma', '', '', 14],
  'dmma8': ['dmma8', '', '', 3],
  'ffma-threads': ['ffma', '', 'stages. blocks.( swap)?$', 6],
  'ffma-tma': ['ffma', '', 'tma patch.* blocks.( swap)?$', 8],
  'ffma-tma-split': ['ffma', 'f32-n', 'tma.* split[0-9]+$', 2],
  'ffma-tma-narrow': ['ffma', 'f32-tn', 'x12x.* tma.* blocks.( swap)?$', 2],
  'mma-tabled': ['mma', 'fp4|nf4|group48', '', 6],
  'mma-int8': ['mma', 'int8', '', 5],
  'mma-w4a4': ['mma', 'w4a4-mx', '128x(64|128)x.*' + in_fp4, 3],
  'mma-w4a4-nv': ['mma', 'w4a4-nv', '128x(64|128)x.*' + in_fp4, 2],
  'mma-w4a8': ['mma', 'w4a8', '', 4],
  'mma-offsets': ['mma', 'offsets', '', 3],
  'mma-indirect': ['mma', 'scalars|pointers', '', 6],
  'mma-indices': ['mma', 'gather|scatter', '', 6],
  'mma-tma': ['mma', '', 'tma( swap)?$', 8],
  'mma-tma-cluster': ['mma', '', 'tma cluster', 4],
  'mma-tma-odd': ['mma', '^bf16-nt$', '128x(96|224).* tma( swap)?$', 2],
  'mma-tma-quantised': ['mma', 'fp8|a16', 'tma( swap)?$', 5],
  'mma-tma-wide': ['mma', '^(bf16-n|f16-t|bias-relu)', '^mma 128x(128|224|256).*x1 .*tma( swap)?$', 4],
  'mma-wide': ['mma', '^(bf16-nt|grouped-nn-in-place|in-place)$', '^mma (128x256|256x128).* stages.( swap)?$', 3],
  'mfma-f32': ['mfma', 'f32-[nt]', '', 4],
  'mfma-int8': ['mfma', '^int8', '', 2],
  'mfma-w4a8': ['mfma', 'w4a8|offsets', '', 5],
  'mfma-weights': ['mfma', 'a16', '', 10],
  'rdna3': ['rdna3', '', '', 8],
  'rdna3-int8': ['rdna3', '^int8', '', 2],
  'rdna3-w4a8': ['rdna3', 'w4a8|offsets', '', 2],
  'rdna3-weights': ['rdna3', 'a16', '', 6],
  'rdna4': ['rdna4', '', '', 8],
  'rdna4-int8': ['rdna4', '^int8', '', 2],
  'rdna4-fp8': ['rdna4', 'fp8-row', '', 2],
  'rdna4-w4a8': ['rdna4', 'w4a8-e4m3', '', 2],
  'rdna4-weights': ['rdna4', 'a16', '', 6],
  'tiny-tall': ['tiny', '', '', 4],
  'turing': ['turing', '', '', 8],
  'turing-int8': ['turing', '^(int8|w4a8)', '', 2],
  'turing-weights': ['turing', 'a16', '', 6],
  'wgmma': ['wgmma', '', '', 28],
  'wgmma-eights': ['wgmma', '^(bf16-nt|f16-tn|fp8-row)$', 'cluster(4x2|2x4|1x4)x1( swap)?$', 3],
  'wgmma-fitted': ['wgmma', 'grouped-(fp8|w)', 'x(64|96|128|256)[x ].* swap', 3],
  'wgmma-fitted-plain': ['wgmma', '^grouped-nt$', '128x(128|256) stages[0-9]+ swap$', 2],
  'wgmma-fp8': ['wgmma', '^fp8', '', 12],
  'wgmma-grouped': ['wgmma', 'grouped', '', 8],
  'wgmma-grouped-k': ['wgmma', 'grouped-k', '', 4],
  'wgmma-gathered': ['wgmma', 'gather-(nt|experts|e4m3|u4)', '', 6],
  'wgmma-gathered-blocks': ['wgmma', '^gather-e4m3-blocks$', '', 2],
  'wgmma-scattered': ['wgmma', 'scatter-(nn|experts)', 'stages[0-9]+( paired)?$', 2],
  'wgmma-scattered-swapped': ['wgmma', 'scatter-(nn|experts)', 'swap', 2],
  'wgmma-indirect': ['wgmma', 'scalars|pointers', '', 6],
  'wgmma-int8': ['wgmma', '^(quantised-)?int8', '', 8],
  'wgmma-odd-widths': ['wgmma', '^(bf16-n[nt]|bias-relu)$', '(128|192)x(72|88|104|120|136) stages[0-9]+( cluster2x[12]x1)?( swap)?$', 5],
  'wgmma-offsets': ['wgmma', 'offsets', '', 3],
  'wgmma-ping-pong': ['wgmma', '', 'ping-pong( swap)?$', 3],
  'wgmma-shrunk': ['wgmma', '^w4a16-packed$', '', 2],
  'wgmma-square': ['wgmma', '^(bf16-nt|f16-tn|grouped-nt)$', 'cluster2x2x1( swap)?$', 2],
  'wgmma-tabled': ['wgmma', 'fp4|nf4|group48|group160|w4a4-nv$', '', 6],
  'wgmma-teams': ['wgmma', '', 'teams', 3],
  'wgmma-turned': ['wgmma', '^tf32-(nn|tn-bias)$', 'stages[0-9]+( [a-z0-9-]+)?( swap| transpose-b| swap transpose-a)$', 5],
  'wgmma-unaligned': ['wgmma', 'unaligned-[ab]-', uncopied, 10],
  'wgmma-w4a8': ['wgmma', 'w4a8', '', 8],
  'wgmma-w4a8-halves': ['wgmma', '^(w4a8-int8|quantised-w4a8-e4m3)$', '^wgmma 128x(192|224|256)x', 2],
  'wgmma-weights': ['wgmma', '^w.a16', '', 10],
  'wgmma-whole-rows': ['wgmma', '', 'whole-rows', 4],
  'wgmma-wide': ['wgmma', '^(bf16-n|bias-relu|in-place$)', '128x(128|256) stages.$', 4],
  'skinny': ['skinny', '', '', 16],
  'skinny-indirect': ['skinny', 'scalars|pointers', '', 4],
  'skinny-parted': ['skinny', '^cap-1$', 'x(24|32)x.* warps1x[248]( swap)?$', 3],
  'skinny-staged': ['skinny', 'unaligned-d', 'warps.x1$', 2],
  'tcgen05-blocks': ['tcgen05', '^fp8-block(-lines-batch)?$', uncopied, 3],
  'tcgen05-dense': ['tcgen05', '^(b?f16|unaligned-d|bias|batch)', 'stages[0-9]+( [^c].*)?$', 6],
  'tcgen05-fitted': ['tcgen05', 'grouped-(nt|fp8|w)', 'x(64|96|128|256)[x ].*s[0-9]+ swap', 3],
  'tcgen05-fp8': ['tcgen05', '^fp8-(row|tensor|unscaled)', '', 4],
  'tcgen05-indices': ['tcgen05', 'gather-(nt|experts|u4|scatter-nn)', '', 5],
  'tcgen05-grouped': ['tcgen05', 'grouped-(n[nt]|k)', '', 6],
  'tcgen05-int8': ['tcgen05', '^int8', uncopied, 3],
  'tcgen05-peers': ['tcgen05', '^(b?f16|bias|batch|con)', 'cluster2x1x1( swap)?$', 3],
  'tcgen05-stealing': ['tcgen05', '^(b?f16|bias|con)', 'x64 .*cluster2x2x1( swap)?$', 3],
  'tcgen05-tabled': ['tcgen05', 'fp4|nf4|group48', '128x(16|32|64)[x ]', 4],
  'tcgen05-tf32': ['tcgen05', 'tf32', '', 2],
  'tcgen05-unaligned': ['tcgen05', 'unaligned-[abs]|grouped-n-nn', uncopied, 4],
  'tcgen05-w4a4': ['tcgen05', 'w4a4-(mx|nv$)', in_fp4, 3],
  'tcgen05-w4a4-experts': ['tcgen05', 'w4a4-nv-experts', '128x64x.*' + in_fp4, 1],
  'tcgen05-w4a4-wide': ['tcgen05', 'w4a4-(mx|nv)$', '128x192x.*cluster2x1x1 swap interleave-a', 1],
  'tcgen05-w4a8': ['tcgen05', 'w4a8|offsets', '128x(16|32|64)x', 4],
  'tcgen05-weights': ['tcgen05', '^w.a16', 'x(16|32|64)x', 4],
  'tcgen05-wide': ['tcgen05', '^(w.a16|bf16)', '128x256[x ].*cluster2x1x1( swap)?$', 2],
}
foreach name, choice : counted_sweeps
  count = is_sanitized ? (choice[3] + 11) / 12 : choice[3]
  test(
    name,
    test_programs['sweep'],
    env: {
      'JIT_GEMM_TEST_FAMILIES': choice[0],
      'JIT_GEMM_SWEEP_CLASS': choice[1],
      'JIT_GEMM_SWEEP_CANDIDATE': choice[2],
      'JIT_GEMM_SWEEP_COUNT': count.to_string(),
    },
    suite: 'families',
    timeout: 600,
  )
endforeach

# On a GPU, the test without a family's name takes whichever the cost model picks.
foreach family : is_sanitized ? [] : ['mma', 'wgmma']
  test(
    family + '-stand_ins',
    test_programs['stand_ins'],
    env: {'JIT_GEMM_TEST_FAMILIES': family},
    suite: 'families',
    timeout: 600,
  )
endforeach

foreach family : is_sanitized ? [] : ['mma', 'wgmma']
  test(
    family + '-codes',
    test_programs['tabled'],
    env: {'JIT_GEMM_TEST_FAMILIES': family},
    suite: 'families',
  )
endforeach

test(
  'mutations',
  find_program('../../mutate.py'),
  args: [meson.project_build_root(), '--check'],
  suite: 'families',
)

names = ['compiling', 'emulator', 'epilogues', 'faithful', 'giving_up', 'machine_code', 'split_f32', 'standing', 'tcgen05', 'tiny']
if get_option('b_sanitize') == 'none' # the sweeps above show sanitizers the same kernels
  names += 'places'
endif
foreach name : names
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: harness_dep),
    priority: name == 'compiling' ? 1 : 0,
    suite: 'families',
    timeout: 600,
  )
endforeach
