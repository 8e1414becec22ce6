requires: [torch, jax, autograd]
backends: [reverse, torch, jax, autograd]

scenarios:
  - name: logistic-loss
    description: Code that is written with `xp` runs on each backend, and the report sets them side by side.
    code: |
      def f(w, features, labels):
          return xp.mean(xp.log1p(xp.exp(-labels * (features @ w))))
    inputs:
      w: {random: normal, shape: [3]}
    constants:
      features: {random: normal, shape: [8, 3]}
      labels: [1, -1, 1, 1, -1, -1, 1, -1]

  - name: squared-modulus
    description: JAX and autograd give the conjugate of this gradient. adcheck converts theirs.
    function: "lambda z: xp.sum(xp.abs(z) ** 2)"
    inputs:
      z: {expr: "np.array([1 + 2j, -1j])"}
    expect:
      gradient:
        z: {expr: "np.array([2 + 4j, -2j])"}
