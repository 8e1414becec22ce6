name: primitive
description: A primitive of the autograd package, with its own rule.
requires: autograd
backends: autograd
code: |
  from autograd.extend import defvjp, primitive

  @primitive
  def f(x):
      return np.logaddexp.reduce(x)

  defvjp(f, lambda result, x: lambda seed: seed * xp.exp(x - result))
inputs: {x: [1, 2, 3]}
order: 2
