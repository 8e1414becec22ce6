- name: batched-product
  description: One matrix multiplies a whole stack, so its gradient is summed over the stack.
  function: "lambda stack, w: stack @ w"
  inputs:
    stack: {random: normal, shape: [2, 3, 4]}
    w: {random: normal, shape: [4, 2]}

- name: einsum
  description: One input appears twice in this quadratic form.
  function: "lambda x, a: np.einsum('ni,ij,nj->n', x, a, x)"
  inputs:
    x: {random: normal, shape: [4, 3]}
    a: {random: normal, shape: [3, 3]}

- name: ridge-regression
  description: The gradient of a fitted model, through the solve, with respect to its data and its penalty.
  code: |
    def f(X, y, penalty):
        return np.linalg.solve(X.T @ X + penalty * np.eye(X.shape[1]), X.T @ y)
  inputs:
    X: {random: normal, shape: [5, 2]}
    y: {random: normal, shape: [5]}
    penalty: 0.3

- name: triangular-system
  description: With `structure`, steps stay in the triangle, and only its entries are judged.
  function: "lambda a, b: np.linalg.solve(a, b)"
  inputs:
    a: {value: [[2, 0], [-1, 3]], structure: lower}
    b: [1, 2]
