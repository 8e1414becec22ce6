- name: on-a-kink
  description: At a kink, any slope between the left one and the right one passes, with a note.
  function: "lambda x: np.sum(np.abs(x))"
  gradient: np.sign
  inputs: {x: [-1.5, 0, 2]}

- name: beside-a-kink
  description: A step across the kink would average the two slopes, so adcheck takes a smaller one.
  function: "lambda x: np.maximum(x, 0)"
  derivative: "lambda x: 1.0 * (x > 0)"
  inputs: {x: [-1e-7, 1e-7, 1]}

- name: tie-shared
  description: Entries that tie for the maximum may share its gradient.
  function: "lambda x: np.max(x)"
  gradient: "lambda x: (x == x.max()) / np.sum(x == x.max())"
  inputs: {x: [2, 2, 1]}
  backends: [manual, reverse, forward]

- name: tie-counted-twice
  description: Each entry alone is between its slopes. Stepping both together shows the error.
  broken: each of the tied entries gets the whole gradient
  function: "lambda x: np.max(x)"
  gradient: "lambda x: 1.0 * (x == x.max())"
  inputs: {x: [2, 2, 1]}

- name: float32-relu-network
  description: Kinks force small steps and rounding forces large ones.
  code: |
    def f(w1, w2, x):
        return np.mean((np.maximum(x @ w1, 0) @ w2 - 1) ** 2)
  inputs:
    w1: {random: normal, shape: [4, 6], scale: 0.5, dtype: float32}
    w2: {random: normal, shape: [6], scale: 0.5, dtype: float32}
  constants:
    x: {random: normal, shape: [8, 4], dtype: float32}
