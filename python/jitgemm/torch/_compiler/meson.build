foreach name : [
  '__init__.py',
  'attention.py',
  'fused.py',
  'fusion.py',
  'gains.py',
  'graphs.py',
  'inductor.py',
  'joins.py',
  'mixtures.py',
  'one_query.py',
  'operations.py',
  'overlap.py',
  'products.py',
  'regions.py',
  'stacks.py',
  'terms.py',
]
  python_package += fs.copyfile(name, kwargs: package + {'install_dir': package['install_dir'] / 'torch/_compiler'})
endforeach
