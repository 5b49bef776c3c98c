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
