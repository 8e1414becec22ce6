# Samplers and optimisers want free parameters. This maps a positive-definite matrix to a free vector and back.
code: |
  def lower(n):
      return np.tril(np.ones((n, n), dtype=bool))

  def unconstrain(a):
      factor = np.linalg.cholesky(a)
      diagonal = np.diag_indices(len(a))
      factor[diagonal] = np.log(factor[diagonal])
      return factor[lower(len(a))]

  def constrain(y, n):
      factor = np.zeros((n, n))
      factor[lower(n)] = y
      diagonal = np.diag_indices(n)
      factor[diagonal] = np.exp(factor[diagonal])
      return factor @ factor.T
inputs:
  y: [0.1, -0.4, 0.3, 0.8, -0.2, -0.5]

scenarios:
  - name: bijector
    description: The Cholesky factor, the log of its diagonal, and a triangle picked by a mask.
    function: unconstrain
    inputs:
      a: {random: spd, shape: [3, 3], structure: symmetric}
    points: 2

  - name: inverse
    description: The inverse writes through the same mask.
    function: constrain
    constants: {n: 3}

  - name: round-trip
    description: One after the other they are the identity, so the gradient of the sum is all ones.
    function: "lambda y: np.sum(unconstrain(constrain(y, 3)))"
    expect:
      value: 0.1
      gradient: {y: [1, 1, 1, 1, 1, 1]}

  - name: log-jacobian
    description: The change-of-variables term, from `adcheck.jacobian`. Its gradient is n + 1 - i for diagonal entry i.
    code: |
      def f(y):
          jacobian = adcheck.jacobian(lambda y: constrain(y, 3)[lower(3)])(y)
          return np.linalg.slogdet(jacobian)[1]
    expect:
      gradient: {y: [4, 0, 3, 0, 0, 2]}
