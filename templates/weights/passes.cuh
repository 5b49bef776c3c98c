// The launches of quantise.cu, in order. The host reads this file too, as C. Only weights that have
// a scale for the whole tensor take the first two.
enum pass { PASS_COLUMNS, PASS_TENSOR, PASS_SCALES, PASS_CODES, PASS_COUNT };
