code: |
  import torch

  class Sine(torch.autograd.Function):
      @staticmethod
      def forward(ctx, x):
          ctx.save_for_backward(x)
          return x.view(-1, 2).sin().view(x.shape)

      @staticmethod
      def backward(ctx, seed):
          return seed * ctx.saved_tensors[0].cos()
name: rows
function: "lambda x: Sine.apply(x)"
backends: torch
modes: reverse
inputs: {x: [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}
