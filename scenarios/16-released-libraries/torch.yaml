requires: torch==2.13.0
backends: torch
modes: reverse
code: |
  import torch

scenarios:
  - name: cholesky-inverse
    description: >-
      torch 2.13: the forward formula is not the derivative for a general factor, though the backward is.
    broken: the jvp is wrong
    modes: forward
    function: "lambda x: torch.cholesky_inverse(x.tril())"
    inputs: {x: [[2, 0], [1, 3]]}

  - name: cholesky-solve
    description: >-
      torch 2.13: the jvp takes one right-hand side of shape (n, n), beside n factors, for a batch of vectors.
    broken: the jvp is wrong
    modes: forward
    function: "lambda x: torch.cholesky_solve(torch.tensor([[1.0, 2], [3, 5]]), x.tril())"
    inputs: {x: [[[2, 0], [1, 3]], [[1, 0], [2, 4]]]}

  - name: triangular-solve
    description: >-
      torch 2.13: with `transpose=True`, the jvp does not transpose the matrix's tangent.
    broken: the jvp is wrong
    modes: forward
    function: "lambda x: torch.triangular_solve(torch.ones(2, 1), x.triu(), transpose=True)[0]"
    inputs: {x: [[2, 1], [0, 3]]}

  - name: logcumsumexp
    description: >-
      torch 2.13: the jvp loses an early output that lies far below a later entry.
    broken: the jvp of the first output is near 0, and should be 1
    modes: forward
    function: "lambda x: x.logcumsumexp(0)"
    inputs: {x: [-20, 20]}

  - name: scatter-reduce-prod
    description: >-
      torch 2.13: forward mode gives zeros for the reduction "prod", and no error.
    broken: the jvp is zero
    modes: forward
    function: "lambda x: x[:1].scatter_reduce(0, torch.tensor([0, 0]), x[1:], 'prod')"
    inputs: {x: [2, 3, 4]}

  - name: det
    description: >-
      torch 2.13: a matrix whose determinant is exactly 0 gets zeros in place of its cofactors.
    broken: the gradient is zero
    function: torch.linalg.det
    inputs: {x: [[1, 2], [1, 2]]}

  - name: ldexp
    description: >-
      torch 2.13: the gradient is 2 to the integer exponent as an integer, so 0 for a negative one.
    broken: the gradient is zero
    function: "lambda x: torch.ldexp(x, torch.tensor([-1]))"
    inputs: {x: [3]}

  - name: bicubic
    description: >-
      torch 2.13: where the size stays the same, the backward is the identity, though the forward resamples.
    broken: the gradient ignores the scale factor
    function: "lambda x: torch.nn.functional.interpolate(x[None, None], scale_factor=1.2, mode='bicubic')"
    inputs: {x: [[1, 2], [4, 8]]}

  - name: polar
    description: >-
      torch 2.13: a modulus of 0 gets no gradient, though the result is linear in it.
    broken: the gradient is zero
    function: "lambda x: torch.polar(x, torch.ones(1)).real"
    inputs: {x: [0]}

  - name: laplace-cdf
    description: >-
      torch 2.13: the formula multiplies sign(x) by a function of abs(x), and both have the gradient 0 at 0.
    broken: the gradient at the mode is zero, and should be the density
    function: "lambda x: torch.distributions.Laplace(0.0, 1.0).cdf(x)"
    inputs: {x: [0]}

  - name: binomial-log-prob
    description: >-
      torch 2.13: a smooth softplus is written with clamp and abs, whose kinks meet at a logit of 0.
    broken: {hessian: the second derivative is zero}
    order: 2
    function: "lambda x: torch.distributions.Binomial(4, logits=x).log_prob(torch.ones(1)).sum()"
    inputs: {x: [0]}

  - name: sinc
    description: >-
      torch 2.13: the first derivative has a case for 0, and its own derivative is NaN there.
    broken: {hessian: "the second derivative is NaN, and should be -π²/3"}
    order: 2
    function: "lambda x: x.sinc().sum()"
    inputs: {x: [0]}

  - name: weight-norm
    description: >-
      torch 2.13: the backward of the fused `weight_norm` is differentiated as if the norms were constants.
    broken: {hessian: the second derivative is wrong}
    order: 2
    function: "lambda x: torch._weight_norm(x, torch.ones(1, 1), 0).sum()"
    inputs: {x: [[1, 2]]}
