code: |
  def f(x, kind="a/b", kinds=()): return np.sum(x**2), "3 steps"
  def loss(x): return np.sum(x**2)
  def slope(x): return 2 * x
inputs: {x: [1, 2]}
scenarios:
  - {name: texts, function: f, constants: {kind: l1/l2, kinds: [a/b, c]}, backends: reverse}
  - {name: searched, function: loss, gradient: slope, search: {trials: 20}}
