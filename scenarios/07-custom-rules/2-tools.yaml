- name: rule-for-numpy
  description: NumPy's functions take rules as they are. This one lasts for this scenario alone.
  code: |
    @adcheck.rrule(np.tanh)
    def tanh_reverse(x):
        # 1 - tanh(x) ** 2 loses its digits in the tails.
        return np.tanh(x), lambda dy: (dy / np.cosh(x) ** 2,)
  function: "lambda x: np.tanh(2 * x)"
  inputs: {x: [-1, 0.2, 1.5]}
  expect: {rules: [tanh]}

- name: thunk
  description: A `Thunk` is computed only if its argument is differentiated. The matrix here is a constant.
  code: |
    @adcheck.primitive
    def apply(matrix, x):
        return matrix @ x

    @adcheck.rrule(apply)
    def apply_reverse(matrix, x):
        def pullback(dy):
            return adcheck.Thunk(lambda: np.outer(dy, x)), adcheck.Thunk(lambda: matrix.T @ dy)
        return apply(matrix, x), pullback
  function: apply
  inputs: {x: [1, -2]}
  constants:
    matrix: {random: normal, shape: [3, 2]}
  expect: {rules: [apply]}

- name: opt-out
  description: This rule covers vectors. For anything else it opts out, and the body is differentiated.
  code: |
    @adcheck.primitive
    def length(x):
        return np.sqrt(np.sum(x * x, axis=-1))

    @adcheck.rrule(length)
    def length_reverse(x):
        if x.ndim != 1:
            return adcheck.opt_out
        y = length(x)
        return y, lambda dy: (dy * x / y,)
  function: "lambda x: length(x) / length(x[0])"
  inputs:
    x: [[3, 4], [1, -2]]
  expect: {rules: [length]}

- name: straight-through
  description: This gradient differs from the function's on purpose. `reference` is the function that it belongs to.
  code: |
    def f(x):
        return 3 * (x + adcheck.stop_gradient(np.round(x) - x))
  reference: "lambda x: 3 * x"
  inputs: {x: [0.3, 1.8]}

- name: clipped-cotangent
  description: A clipped gradient belongs to no function, so it is compared with `expect.gradient` alone.
  code: |
    @adcheck.primitive
    def clip_gradient(x):
        return x

    @adcheck.rrule(clip_gradient)
    def clip_reverse(x):
        return x, lambda dy: (np.clip(dy, -1, 1),)

    def f(x):
        return np.sum(clip_gradient(x) ** 2)
  inputs: {x: [0.2, 5, -3]}
  backends: reverse
  reference: none
  expect:
    gradient: {x: [0.4, 1, -1]}

- name: promise-kept
  description: "`inbounds(unique=True)` promises indices that are in range and never repeat, for a quicker pullback."
  code: &gather |
    def f(x, picks):
        with adcheck.inbounds(unique=True):
            return np.sum(x[picks] ** 2)
  inputs: {x: [1, 2, 3]}
  constants: {picks: [2, 0]}

- name: promise-not-kept
  description: A check verifies the promise, and fails at the line that breaks it.
  broken: index 2 repeats under `unique=True`
  code: *gather
  inputs: {x: [1, 2, 3]}
  constants: {picks: [2, 0, 2]}
