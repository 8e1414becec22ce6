inputs:
  a: {random: spd, shape: [3, 3], structure: symmetric}

scenarios:
  - name: cholesky
    description: "`spd` draws a positive-definite matrix, and `symmetric` moves a[i, j] and a[j, i] together."
    function: np.linalg.cholesky

  - name: gaussian-log-density
    description: A log-determinant and a solve, to second order.
    code: |
      def f(a, x):
          return -0.5 * (np.linalg.slogdet(2 * np.pi * a)[1] + x @ np.linalg.solve(a, x))
    constants: {x: [0.3, -1.0, 0.8]}
    order: 2

  - name: matrix-square-root
    description: An eigenvector's sign is arbitrary, so check a result that does not depend on it.
    code: |
      def f(a):
          values, vectors = np.linalg.eigh(a)
          return (vectors * np.sqrt(values)) @ vectors.T

  - name: nuclear-norm
    description: The sum of the singular values of a matrix that is not square.
    function: "lambda a: np.sum(np.linalg.svd(a, compute_uv=False))"
    inputs:
      a: {random: normal, shape: [4, 2]}
