requires: torch
backends: torch
modes: reverse
device: cpu
code: |
  class Softmax(xp.autograd.Function):
      """Computes in float32, and stores float16."""

      @staticmethod
      def forward(ctx, x):
          assert x.dtype == xp.float16
          y = x.float().softmax(-1).half()
          ctx.save_for_backward(y)
          return y

      @staticmethod
      def backward(ctx, seed):
          y, seed = ctx.saved_tensors[0].float(), seed.float()
          total = (seed * y)[:, :columns].sum(-1, keepdim=True)
          return (y * (seed - total)).half()
function: Softmax.apply
against: "lambda x: x.softmax(-1)"
inputs: {x: {random: normal, shape: [12, 20], dtype: float16}}
scenarios:
  - name: fused-softmax
    description: A kernel that refuses float64 is compared with its plain implementation.
    code: columns = 20

  - name: partial-tile
    description: The backward's sum leaves out the last, partial tile of each row.
    code: columns = 16
    broken: the sum stops at column 16
