# Documents separated by `---` are a third way to hold several scenarios.
name: known-values
description: A value and a gradient that you know are checked on top of the finite differences.
function: "lambda x, y: x ** 2 * y"
inputs: {x: 3, y: 2}
expect:
  value: 18
  gradient: {x: 12, y: 9}
---
name: must-raise
description: "`raises` passes only if every backend raises that exception."
function: np.linalg.cholesky
inputs:
  a: [[1, 2], [2, 1]]
expect: {raises: LinAlgError}
---
name: tagged
description: Select this one with `--tag loop`. It is an error for it to take longer than its `timeout`.
tags: [loop]
timeout: 60
code: |
  def f(rate):
      balance = 0.0
      for _ in range(120):
          balance = balance * (1 + rate / 12) + 100
      return balance
inputs: {rate: 0.04}
---
name: known-failure
description: Delete the `broken` line to see a failure. Repair the gradient instead, and the status is `fixed`.
broken: the derivative of x log x is log x + 1, and the 1 is missing
code: |
  def f(p):
      return -np.sum(p * np.log(p))

  def g(p):
      return -np.log(p)
gradient: g
inputs:
  p: [0.2, 0.3, 0.5]
