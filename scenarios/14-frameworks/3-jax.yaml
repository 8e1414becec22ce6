requires: jax
backends: jax
code: |
  import jax

scenarios:
  - name: pytree
    description: A jitted function of a tree of parameters, in float64 whatever JAX's own setting is.
    function: "jax.jit(lambda layer, x: xp.tanh(layer['w'] @ x + layer['b']))"
    inputs:
      layer: {expr: "dict(w=np.arange(6.0).reshape(2, 3) / 9, b=np.zeros(2))"}
      x: [1, -1, 0.5]

  - name: custom-vjp
    description: The rule for a linear solve needs the transpose, which a symmetric matrix would hide.
    code: |
      @jax.custom_vjp
      def f(b):
          return xp.linalg.solve(A, b)

      A = xp.array([[2.0, 1.0], [0.0, 3.0]])
      f.defvjp(lambda b: (f(b), None), lambda _, seed: (xp.linalg.solve(A, seed),))
    inputs: {b: [1, 2]}
    broken: the backward solves with A, and should with A.T
