inputs:
  x: [0.5, -1, 2, 1.5]

scenarios:
  - name: fill-a-buffer
    description: An array from `np.zeros` may be filled entry by entry, as in this moving average.
    code: |
      def f(x):
          smooth = np.zeros(len(x))
          smooth[0] = x[0]
          for i in range(1, len(x)):
              smooth[i] = 0.8 * smooth[i - 1] + 0.2 * x[i]
          return smooth

  - name: in-place-operators
    description: The pullback of each step needs the value from before the next one overwrote it.
    code: |
      def f(x):
          y = np.exp(x)
          y *= y
          y /= y.sum()
          np.sqrt(y, out=y)
          return y

  - name: write-through-a-view
    description: A write to a view changes its base, and every other view of it.
    code: |
      def f(x):
          y = x * x
          grid, tail = y.reshape(2, 2), y[2:]
          grid.T[0] *= x[:2]
          return np.sum(y) + np.sum(tail ** 2)

  - name: input-overwritten
    description: A function may write to its argument. Every call gets a copy of the point.
    code: |
      def f(x):
          x -= x.mean()
          x[x < 0] = 0
          return x @ x
    inputs: {x: [0.5, -1, 2, 1.7]}
