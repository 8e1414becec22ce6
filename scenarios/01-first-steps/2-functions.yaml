# A file may hold a list of scenarios.

- name: expression
  description: "`function` is any expression. Its result may be an array, and then the whole Jacobian is checked."
  function: "lambda x: np.cumsum(np.tanh(x))"
  inputs: {x: [0.1, -0.4, 0.9]}

- name: from-a-package
  description: "`module:name` imports the function, so no `code` is needed."
  function: numpy.linalg:norm
  inputs: {x: [3, 4]}

- name: from-a-file
  description: "`file.py:name` is relative to this file. Inputs go to the parameters of the same name."
  function: curves.py:logistic_growth
  inputs: {capacity: 100, rate: 0.8, t: [0, 1, 5]}

- name: constants
  description: Constants are passed but not differentiated. They keep their type, so this axis is an integer.
  code: |
    def f(x, weights, axis):
        return np.sum(weights * x ** 2, axis=axis)
  inputs:
    x: [[1, 2], [3, 4]]
  constants:
    weights: [0.25, 0.75]
    axis: 1

- name: argument-order
  description: Where the names do not say which argument goes where, `arguments` does.
  function: "lambda *args: np.take(args[0], args[1]) * args[2]"
  inputs: {x: [1, 2, 3], factor: 0.5}
  constants: {picks: [2, 0]}
  arguments: [x, picks, factor]

- name: array-module
  description: "`xp` is the backend's array module, so that one function can serve every backend."
  code: |
    def f(x):
        return xp.log(xp.sum(xp.exp(x)))
  inputs: {x: [0.2, -1, 1.5]}
  backends: [reverse, forward, compiled]
