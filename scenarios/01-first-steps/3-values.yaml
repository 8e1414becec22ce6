# Beside `scenarios:`, the other keys are defaults.
code: |
  def f(x):
      return np.sum(np.log1p(x ** 2))

scenarios:
  - name: random-normal
    description: Random values follow from `seed`, so every run draws the same ones. `points` draws several.
    inputs:
      x: {random: normal, shape: [2, 3], scale: 0.5}
    points: 3
    seed: 7

  - name: random-uniform
    description: "`parameters` makes one scenario per combination. Here they set a shape and a dtype."
    parameters:
      n: [1, 50]
      precision: [float64, float32]
    inputs:
      x: {random: uniform, low: 0.5, high: 2, shape: [n], dtype: precision}

  - name: python-expression
    description: "`expr` is any Python value."
    inputs:
      x: {expr: "np.linspace(-2, 2, 6)"}

  - name: npy-file
    description: A point saved with `np.save`, such as one at which an optimiser stalled.
    inputs:
      x: {file: data/point.npy}

  - name: npz-file
    description: "`key` picks an array from an archive. A file that sits beside this one can be imported."
    code: |
      from curves import logistic_growth

      def f(rate, capacity, t, size):
          return np.mean((logistic_growth(t, rate, capacity) - size) ** 2)
    inputs: {rate: 0.7, capacity: 90}
    constants:
      t: {file: data/growth.npz, key: t}
      size: {file: data/growth.npz, key: size}
