- name: large-offset
  description: The offset takes half the output's digits, and small steps would not move it at all.
  function: "lambda x: 1e8 + np.sum(np.sin(x))"
  gradient: np.cos
  inputs: {x: [0.3, 1.1, 2.5]}

- name: rounded-output
  description: A simulator that prints six decimals is a staircase up close. The slope is taken across many treads.
  function: "lambda x: np.round(np.sum(np.exp(x)), 6)"
  gradient: np.exp
  inputs: {x: [0.3, -0.4, 1.2]}

- name: float32
  description: Steps and tolerance follow the dtype.
  function: "lambda x: np.log(np.sum(np.exp(x)))"
  gradient: "lambda x: np.exp(x) / np.sum(np.exp(x))"
  inputs: &single
    x: {value: [0.3, -0.4, 1.2, 0.7], dtype: float32}

- name: float32-and-wrong
  description: An error of 2% still shows in float32.
  broken: the denominator has a guard against zero that is far too large
  function: "lambda x: np.log(np.sum(np.exp(x)))"
  gradient: "lambda x: np.exp(x) / (np.sum(np.exp(x)) + 0.15)"
  inputs: *single

- name: approximate-on-purpose
  description: Set `tolerance` when the derivative is meant to be approximate, as this truncated series is.
  function: np.sin
  derivative: "lambda x: 1 - x ** 2 / 2 + x ** 4 / 24"
  inputs: {x: [0.2, 0.5, 0.8]}
  tolerance: {rtol: 1e-3, atol: 0}
