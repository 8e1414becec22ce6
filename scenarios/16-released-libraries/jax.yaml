requires: jax==0.10.2
backends: jax
modes: reverse
code: |
  import jax.numpy as jnp
  from jax.scipy import special

scenarios:
  - name: ldexp
    description: >-
      JAX 0.10.2: a zero is returned as it came, by a `where`, so its gradient is 1.
    broken: the gradient is 1, and should be 8
    function: "lambda x: jnp.ldexp(x, 3)"
    inputs: {x: [0]}

  - name: i0
    description: >-
      JAX 0.10.2: it is exp(abs(x)) * i0e(x), and the slopes chosen at the two kinks do not cancel.
    broken: the gradient is 1, and should be 0
    function: special.i0
    inputs: {x: [0]}

  - name: det
    description: >-
      JAX 0.10.2: above 3 by 3, the cofactors are set to zero unless the zero pivot is the last.
    broken: the gradient is zero
    function: jnp.linalg.det
    inputs: {x: [[0, 0, 0, 0], [0, 2, 0, 0], [0, 0, 1, 0], [0, 0, 0, 3]]}

  - name: hyp1f1
    description: >-
      JAX 0.10.2: the series for the derivative in `a` starts from a term that is 0 at a = 0.
    broken: the gradient is zero
    function: "lambda x: special.hyp1f1(x, 1.5, 0.7)"
    inputs: {x: [0]}

  - name: logsumexp
    description: >-
      JAX 0.10.2: an entry whose weight is 0 is masked out, and the weight's gradient with it.
    broken: the gradient of a zero weight is zero
    function: "lambda x: special.logsumexp(jnp.array([0.3, 0.9]), b=x)"
    inputs: {x: [0, 1.5]}

  - name: spence
    description: >-
      JAX 0.10.2: the value at 1 is a constant in a `piecewise`.
    broken: the gradient is 0, and should be -1
    function: special.spence
    inputs: {x: [1]}

  - name: rotation-from-rotvec
    description: >-
      JAX 0.10.2: the series for small angles goes through a norm, and stands beside an unguarded 0 / 0.
    broken: the gradient at the identity is NaN
    code: |
      from jax.scipy.spatial.transform import Rotation
    function: "lambda x: Rotation.from_rotvec(x).as_quat()"
    inputs: {x: [0, 0, 0]}
