requires: torch
backends: torch
code: |
  import torch
  from torch import nn

scenarios:
  - name: custom-function
    description: Its backward, its jvp and its double backward are three checks.
    code: |
      class Softplus(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              ctx.save_for_backward(x)
              ctx.save_for_forward(x)
              return x.exp().log1p()

          @staticmethod
          def backward(ctx, seed):
              (x,) = ctx.saved_tensors
              return seed * x.sigmoid()

          jvp = backward
    function: Softplus.apply
    inputs: {x: [-1, 0.5, 2]}
    order: 2

  - name: saved-intermediate
    description: A value kept on `ctx` has no history, so the first derivative is right and the second is zero.
    code: |
      class Exp(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              ctx.slope = x.exp()
              return x.exp()

          @staticmethod
          def backward(ctx, seed):
              return seed * ctx.slope
    function: Exp.apply
    inputs: {x: [-1, 0.5, 2]}
    order: 2
    broken:
      hessian: the slope is not computed from saved tensors

  - name: network
    description: Each parameter is checked by name, in float32 and in training mode, with dropout held fixed.
    function: nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 2))
    inputs:
      x: {random: normal, shape: [4, 6], dtype: float32}

  - name: detached-output
    description: Building a tensor from other tensors cuts the graph, and torch says nothing.
    function: "lambda x: torch.tensor([x.min(), x.max()])"
    inputs: {x: [1, 3, 2]}
    broken: it should be torch.stack
