# ROCm's own headers, or else the copy that ./dev fetches. Without either that test is skipped.
# Only folders that exist are named, since ccache would not notice one that arrives later.
rocm_headers = []
foreach folder : ['/opt/rocm/include', meson.project_source_root() / '.deps/rocm-headers']
  if import('fs').is_dir(folder)
    rocm_headers += ['-idirafter', folder]
  endif
endforeach

# Under the runtime's name, so that the backend finds it loaded, as it would an application's.
hip_double = shared_library(
  'amdhip64',
  'double.c',
  include_directories: private_includes,
  soversion: 6,
)

hipblaslt_double = shared_library(
  'hipblaslt',
  'hipblaslt_double.c',
  include_directories: private_includes,
  soversion: 1,
)

# No package that ./dev can fetch has this header, so only a machine with ROCm has this test.
if import('fs').exists('/opt/rocm/include/hipblaslt/hipblaslt.h')
  test(
    'hipblaslt_header',
    executable(
      'hipblaslt_header',
      'hipblaslt_header.cpp',
      cpp_args: rocm_headers,
      include_directories: private_includes,
      override_options: 'cpp_std=c++17',
    ),
    suite: 'hip',
  )
endif

hip_programs = {
  'calls': {'link_with': hip_double},
  'compiling': {},
  'gfx950': {},
  'header': {'c_args': rocm_headers},
}
foreach name, needs : hip_programs
  test(
    name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      dependencies: [harness_dep, tool_parts_dep],
      c_args: needs.get('c_args', []),
      link_with: needs.get('link_with', []),
    ),
    priority: name == 'compiling' ? 1 : 0,
    suite: 'hip',
    timeout: 600,
  )
endforeach

test(
  'program',
  executable('test_program', 'test_program.c', '../../tools/user.c', dependencies: tool_test_dependencies),
  args: jitgemm_program,
  suite: 'hip',
  timeout: 300,
)

test(
  'baseline',
  executable(
    'test_baseline',
    'test_baseline.c',
    dependencies: tool_test_dependencies,
    link_with: [hip_double, hipblaslt_double],
  ),
  suite: 'hip',
)
