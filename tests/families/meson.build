# The sweep again, for the families that it takes only by name. Without a GPU these run the host's
# models of their instructions.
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

foreach name : ['compiling', 'standing', 'tcgen05']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: harness_dep),
    suite: 'families',
    timeout: 600,
  )
endforeach
