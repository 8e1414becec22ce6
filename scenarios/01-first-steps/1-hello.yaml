# The smallest scenario is a function named `f` and a point. Its name is the file's stem.
description: adcheck differentiates f in reverse and in forward mode, and compares both with finite differences.
code: |
  def f(x):
      return np.sum(x * np.sin(x))
inputs:
  x: [0.5, 1, 2]
