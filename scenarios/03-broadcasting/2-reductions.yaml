inputs:
  x: {random: normal, shape: [3, 4]}

scenarios:
  - name: several-axes
    description: A constant from `expr` can be a tuple.
    function: "lambda x, axes: np.mean(x ** 2, axis=axes)"
    inputs:
      x: {random: normal, shape: [2, 3, 2]}
    constants:
      axes:
        expr: (0, 2)

  - name: softmax
    description: Subtracting the maximum changes nothing, so the gradient through `max` has to cancel.
    code: |
      def f(x):
          e = np.exp(x - x.max(axis=1, keepdims=True))
          return e / e.sum(axis=1, keepdims=True)

  - name: layer-norm
    description: Reduce, keep the axis, and broadcast back.
    code: |
      def f(x):
          return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

  - name: product-with-a-zero
    description: The usual shortcut, the product divided by each entry, would give NaN here.
    function: np.prod
    inputs: {a: [2, 0, 3]}
    expect:
      gradient: {a: [0, 6, 0]}
