# baseline.json was written before sparse arrays, containers, options and errors were read. Never rewrite it.
code: |
  import scipy.sparse as sp

  def pattern(values):
      return sp.csr_array((values, [1, 2, 0], [0, 1, 2, 3]), shape=(3, 3))

  def flagged():
      matrix = pattern([1.0, 2, 3])
      assert matrix.has_sorted_indices
      return matrix

  def workspace(x, A):
      A.data[:] = x
      return np.sum(A @ x)

  def loss(x, mode="sum"):
      return np.sum(x**2) ** (0.5 if mode == "norm" else 1)

  def unfinished(x):
      raise NotImplementedError("to do")
inputs: {x: [1, 2, 3]}
scenarios:
  - {name: output, function: "lambda x: pattern(x**2)"}
  - {name: beside, function: "lambda x: (x**2, flagged(), np.argsort(x), 7)"}
  - name: constant
    function: "lambda x, A, many: A @ x + many[0] @ x"
    constants: {A: {expr: "flagged()"}, many: {expr: "[flagged()] * 20"}}
  - name: workspace
    function: workspace
    gradient: "lambda x, A: x[[1, 2, 0]] + x[[2, 0, 1]]"
    constants: {A: {expr: "flagged()"}}
  - name: searched
    function: loss
    gradient: "lambda x, mode='sum': 2 * x"
    search: {trials: 20}
    options: {mode: [sum, norm]}
    broken: the norm is wrong
  - {name: closure, function: "lambda x: (x**2, lambda g: 2 * x * g)"}
  - {name: error, function: loss, gradient: unfinished}
