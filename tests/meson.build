cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

harness = static_library(
  'harness',
  'harness/classes.c',
  'harness/cubin.c',
  'harness/force.c',
  'harness/gpu.c',
  'harness/indices.c',
  'harness/layout.c',
  'harness/numbers.c',
  'harness/picks.c',
  'harness/product.c',
  'harness/rig.c',
  'harness/shape_text.c',
  'harness/spy.c',
  'harness/traps.c',
  'harness/values.c',
  dependencies: [internals_dep, cmocka],
)
harness_dep = declare_dependency(link_with: harness, dependencies: [internals_dep, cmocka])

counted_allocators = []
foreach name : ['malloc', 'calloc', 'realloc', 'strdup', 'posix_memalign']
  counted_allocators += '-Wl,--wrap=' + name
endforeach

cuda_headers = '/usr/local/cuda/include'

# Those that run `alone` measure the device's memory, or fill it.
programs = {
  'kernels/sweep': {},
  'api/abi': {},
  'api/layers': {},
  'api/options': {},
  'api/zeros': {},
  'backends/cuda_header': {'c_args': ['-idirafter', cuda_headers, '-DCUDA_TYPES="@0@/cudaTypedefs.h"'.format(cuda_headers)]},
  'backends/libraries': {},
  'backends/partitions': {},
  'backends/platform': {},
  'kernels/arithmetic': {},
  'kernels/large': {},
  'kernels/sources': {},
  'kernels/targets': {},
  'plan/plans': {},
  'problem/arguments': {},
  'problem/doubles': {},
  'problem/footprints': {},
  'problem/groups': {},
  'problem/indices': {},
  'problem/indirect': {},
  'problem/integers': {},
  'problem/language': {},
  'problem/quantised': {},
  'problem/sorted': {},
  'problem/tabled': {},
  'run/background': {},
  'run/graphs': {},
  'run/queue': {},
  'run/neighbours': {'alone': true},
  'run/slots': {},
  'run/threads': {},
  'run/warm_path': {'link_args': counted_allocators},
  'store/keys': {},
  'store/makeshifts': {},
  'store/stand_ins': {},
  'tune/choices': {},
  # What glibc keeps in a thread's cache would count as a leak.
  'tune/tuning': {'alone': true, 'env': {'GLIBC_TUNABLES': 'glibc.malloc.tcache_count=0'}},
}
test_programs = {}
foreach path, needs : programs
  name = path.split('/')[1]
  test_program = executable(
    name,
    path + '.c',
    dependencies: harness_dep,
    c_args: needs.get('c_args', []),
    link_args: needs.get('link_args', []),
  )
  test_programs += {name: test_program}
  test(
    name,
    test_program,
    env: needs.get('env', {}),
    is_parallel: not needs.get('alone', false),
    timeout: 600,
  )
endforeach

test('exports', find_program('api/exports.sh'), args: [libjitgemm, files('../include/jitgemm.h')])

test(
  'header_0.1.0',
  executable('header_0_1_0', 'fixtures/header-0.1.0/program.c', link_with: libjitgemm),
  timeout: 300,
)

if add_languages('cpp', native: false, required: false)
  test(
    'from_cpp',
    executable(
      'from_cpp',
      'api/from_cpp.cpp',
      dependencies: jitgemm_dep,
      override_options: ['cpp_std=c++11', 'warning_level=3'],
    ),
  )
endif

subdir('blas')
subdir('cache')
subdir('kernels/families')
subdir('fuzz')
subdir('tools')
subdir('store')
subdir('backends/compilers')
subdir('backends/cuda')
subdir('backends/hip')
if has_dropin
  subdir('dropin')
endif

# These build or load code that a sanitizer would not have instrumented.
if not is_sanitized
  subdir('install')
  subdir('python')
endif
