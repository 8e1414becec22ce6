- name: shapes
  description: A cotangent is summed over every axis along which its input was stretched.
  parameters:
    shape: [[], [3], [2, 1]]
  function: "lambda x, y: x * np.exp(y) + y"
  inputs:
    x: {random: normal, shape: [2, 3]}
    y: {random: normal, shape: shape}

- name: pairwise-distances
  description: Both operands are stretched, each along a different axis.
  code: |
    def f(a, b):
        return np.sqrt(np.sum((a[:, None] - b[None, :]) ** 2, axis=-1))
  inputs:
    a: {random: normal, shape: [4, 2]}
    b: {random: normal, shape: [3, 2]}

- name: where
  description: Each entry's gradient comes from the branch that it took.
  function: "lambda x, slope: np.where(x > 0, x, slope * np.expm1(x))"
  inputs: {x: [-2, -0.5, 1], slope: 1.2}
