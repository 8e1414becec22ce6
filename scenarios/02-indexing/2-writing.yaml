inputs:
  x: [0.5, -1, 2, 1.5]
  v: [3, -2, 0.7]

scenarios:
  - name: overwrite
    description: An entry that is overwritten no longer affects the result.
    code: |
      def f(x, v):
          y = x.copy()
          y[1:] = v
          return np.sum(y ** 2)
    expect:
      gradient: {x: [1, 0, 0, 0], v: [6, -4, 1.4]}

  - name: last-write-wins
    description: Of two values assigned to one place, only the later gets a gradient.
    code: |
      def f(x, v):
          y = x.copy()
          y[[0, 2, 0]] = v
          return np.sum(y)
    expect:
      gradient: {v: [0, 1, 1]}

  - name: accumulate
    description: "`np.add.at` keeps both."
    code: |
      def f(x, v):
          y = x.copy()
          np.add.at(y, [0, 2, 0], v)
          return np.sum(y)
    expect:
      gradient: {v: [1, 1, 1]}
