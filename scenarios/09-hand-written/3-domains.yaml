- name: elementwise
  description: "`derivative` is for a function that acts on each entry alone. `parameters` are defined in expressions."
  parameters:
    power: [-0.5, 2]
  function: "lambda x: (x ** power - 1) / power"
  derivative: "lambda x: x ** (power - 1)"
  inputs: {x: [0.3, 1, 4]}

- name: bounds
  description: The function is never called outside `bounds`. On the edge, the differences are one-sided.
  code: |
    def smoothstep(t):
        assert np.all((0 <= t) & (t <= 1))
        return t + t ** 2 * (3 - 2 * t)
  function: smoothstep
  derivative: "lambda t: 1 + 6 * t * (1 - t)"
  inputs:
    t: {value: [0, 0.4, 1], bounds: [0, 1]}

- name: symmetric
  description: Cholesky reads one triangle only. The textbook gradient is right for steps that keep the symmetry.
  function: "lambda a: 2 * np.sum(np.log(np.diag(np.linalg.cholesky(a))))"
  gradient: np.linalg.inv
  inputs:
    a: {random: spd, shape: [3, 3], structure: symmetric}

- name: triangular-or-diagonal
  description: This shortcut for a log-determinant's gradient holds only within the matrices' structure.
  function: "lambda u, d: np.linalg.slogdet(u @ d)[1]"
  gradient: "lambda u, d: (np.diag(1 / np.diag(u)), np.diag(1 / np.diag(d)))"
  inputs:
    u: {value: [[2, 1], [0, 3]], structure: upper}
    d: {value: [[0.5, 0], [0, 4]], structure: diagonal}

- name: complex
  description: A complex gradient follows PyTorch's convention, in which the gradient of |z|² is 2z.
  function: "lambda z: np.sum(np.abs(z) ** 2)"
  gradient: "lambda z: 2 * z"
  inputs: &complex
    z: {expr: "np.array([1 + 2j, -0.5 + 0.3j])"}
  backends: [manual, reverse, forward]

- name: complex-conjugated
  description: The other convention has the right real parts, so a check at a real point would pass it.
  broken: the gradient is conjugated
  function: "lambda z: np.sum(np.abs(z) ** 2)"
  gradient: "lambda z: 2 * np.conj(z)"
  inputs: *complex
