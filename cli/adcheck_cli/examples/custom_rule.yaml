name: softplus
description: Custom rules for both modes, checked inside a larger function at two sharpnesses.
parameters:
  sharpness: [1, 10]
code: |
  def slope(x):
      return 1 / (1 + np.exp(-sharpness * x))

  @adcheck.primitive
  def softplus(x):
      return np.logaddexp(0, sharpness * x) / sharpness

  @adcheck.rrule(softplus)
  def softplus_reverse(x):
      def pullback(dy):
          return (slope(x) * dy,)  # one cotangent for each argument
      return softplus(x), pullback

  @adcheck.frule(softplus)
  def softplus_forward(tangents, x):
      (dx,) = tangents
      return softplus(x), slope(x) * dx

  def f(x):
      return np.sum(softplus(x) ** 2)
inputs:
  x: {random: uniform, low: -0.5, high: 1, shape: [4]}
expect:
  rules: [softplus]
