name: matmul
description: >-
  linear_operator 0.6.2: `_bilinear_derivative` detaches the operator's tensors, and nothing forbids a
  second backward.
requires: [torch, linear_operator==0.6.2]
backends: torch
modes: reverse
order: 2
broken: {hessian: the second derivative of a product is zero}
code: |
  import torch
  from linear_operator.operators import RootLinearOperator
function: "lambda x: (RootLinearOperator(x) @ torch.ones(2)).sum()"
inputs: {x: [[1], [2]]}
