# Each output depends on one entry and on its two neighbours, as in a discretised differential equation.
code: |
  def f(u):
      padded = np.pad(u, 1)
      return padded[:-2] - u ** 3 + 2 * padded[2:]

  def dense(u):
      return np.eye(len(u), k=-1) - np.diag(3 * u ** 2) + 2 * np.eye(len(u), k=1)
inputs:
  u: {random: uniform, low: 0.5, high: 1.5, shape: [5]}

scenarios:
  - name: dense
    description: A Jacobian has a row for each output and a column for each input.
    jacobian: dense

  - name: transposed
    description: A square Jacobian has the right shape even when it is transposed.
    broken: rows and columns are swapped
    jacobian: "lambda u: dense(u).T"

  - name: sparse
    description: A sparse Jacobian stays sparse. Without SciPy, `requires` skips this scenario.
    requires: scipy
    code: |
      from scipy.sparse import diags_array

      def sparse(u):
          ones = np.ones(len(u) - 1)
          return diags_array([ones, -3 * u ** 2, 2 * ones], offsets=[-1, 0, 1])
    jacobian: sparse
    inputs:
      u: {random: uniform, low: 0.5, high: 1.5, shape: [2000]}

  - name: returned
    description: The function returns its value and its Jacobian together.
    function: "lambda u: (f(u), dense(u))"
    jacobian: returned

  - name: operator
    description: Both products of a `LinearOperator` are checked, and it is never made dense.
    requires: scipy
    code: |
      from scipy.sparse.linalg import aslinearoperator
    jacobian: "lambda u: aslinearoperator(dense(u))"

  - name: products
    description: "`vjp` takes a cotangent and `jvp` a tangent, after the function's own arguments."
    code: |
      def pull(u, dy):
          padded = np.pad(dy, 1)
          return padded[2:] - 3 * u ** 2 * dy + 2 * padded[:-2]

      def push(u, du):
          padded = np.pad(du, 1)
          return padded[:-2] - 3 * u ** 2 * du + 2 * padded[2:]
    vjp: pull
    jvp: push
