# Each scenario is a function and a point. adcheck compares the derivative there with finite differences.
# Run them with `adcheck run scenarios/`.

- name: numpy-function
  description: With no derivative given, adcheck's own reverse and forward modes are checked.
  code: |
    def f(x):
        return np.sum(x[x > 0] ** 2)
  inputs:
    x: [1.0, -2.0, 3.0]
  expect:
    value: 10
    gradient:
      x: [2, 0, 6]

- name: hand-written-gradient
  description: Inputs are differentiated and constants are not. Random values are seeded.
  code: |
    def loss(w, X, y):
        return np.sum((X @ w - y) ** 2)

    def loss_gradient(w, X, y):
        return 2 * X.T @ (X @ w - y)
  function: loss
  gradient: loss_gradient
  inputs:
    w: {random: normal, shape: [3]}
  constants:
    X: {random: normal, shape: [5, 3]}
    y: [1.0, 0.0, 2.0, -1.0, 0.5]
  points: 3

- name: wrong-gradient
  description: Delete the `broken` line to see what a failure looks like.
  broken: the gradient lacks the factor 2 from the square
  code: |
    def f(x):
        return np.sum(np.sin(x) ** 2)

    def g(x):
        return np.sin(x) * np.cos(x)
  gradient: g
  inputs:
    x: [0.5, 1.0, 2.0]

- name: found-by-search
  description: Right at this input, so the search tries others. `adcheck run --search` does that everywhere.
  broken: the gradient divides by x, and is NaN where x has a zero
  search: true
  function: "lambda x: np.prod(x)"
  gradient: "lambda x: np.prod(x) / x"
  inputs:
    x: [0.5, -1.5, 2.0]
