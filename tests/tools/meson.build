tool_test_dependencies = [tool_parts_dep, cmocka]

# The compiler may find the toolkit's headers by itself; without them that test is skipped.
toolkit_headers = '/usr/local/cuda/include'
foreach name : ['shapes', 'baseline', 'cublaslt_api']
  test(
    name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      name == 'shapes' ? 'random_call.c' : [],
      c_args: ['-idirafter', toolkit_headers],
      dependencies: tool_test_dependencies,
    ),
    suite: 'tools',
    timeout: 120,
  )
endforeach

foreach name : ['dialects', 'configs']
  test(
    name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      'reading.c',
      dependencies: tool_test_dependencies,
    ),
    args: name == 'dialects' ? files('../fixtures/recording-0.1.0/recording.csv') : [],
    suite: 'tools',
  )
endforeach

test(
  'program',
  executable('test_program', 'test_program.c', 'user.c', dependencies: tool_test_dependencies),
  args: [jitgemm_program, files('../../bench/shapes.csv')],
  priority: 1,
  suite: 'tools',
  timeout: 300,
)

test(
  'losses',
  executable('test_losses', 'test_losses.c', 'user.c', dependencies: tool_test_dependencies),
  args: jitgemm_program,
  suite: 'tools',
  timeout: 300,
)

test(
  'fleet',
  executable('test_fleet', 'test_fleet.c', 'user.c', dependencies: tool_test_dependencies),
  args: [jitgemm_program, meson.project_source_root() / 'tests/fixtures'],
  suite: 'tools',
  timeout: 300,
)
