# Compiled mode records a gradient once and replays it as straight-line code.
# A check records at one point and replays at another, so that anything frozen into the recording shows.
backends: [compiled]

scenarios:
  - name: loop
    description: The loop is unrolled into the recording.
    code: |
      def f(x, w):
          for _ in range(5):
              x = np.tanh(w @ x)
          return np.sum(x)
    inputs:
      x: {random: normal, shape: [3]}
      w: {random: normal, shape: [3, 3], scale: 0.6}

  - name: guarded-branch
    description: The check records just below the threshold. A guard sees that the branch changed, and records again.
    code: |
      def f(x):
          if x[0] > 1:
              return np.sum(x ** 3)
          return np.sum(x)
    inputs: {x: [1.002, 2]}
    expect:
      gradient: {x: [3.012012, 12]}

  - name: changing-mask
    description: A mask that depends on the input picks a different number of entries in the replay.
    function: "lambda x: np.mean(x[x > 1] ** 2)"
    inputs: {x: [1.002, 0.5, 2]}

  - name: custom-rule
    description: Custom rules apply in compiled mode too.
    code: |
      @adcheck.primitive
      def softplus(x):
          return np.logaddexp(0, x)

      @adcheck.rrule(softplus)
      def softplus_reverse(x):
          y = softplus(x)
          return y, lambda dy: (dy * np.exp(x - y),)
    function: "lambda x: np.sum(softplus(x) ** 2)"
    inputs: {x: [-2, 0.5, 3]}
    expect: {rules: [softplus]}
