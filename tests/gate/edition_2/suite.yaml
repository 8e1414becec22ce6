code: |
  import collections, dataclasses, functools
  class Solver:
      tiled = True
      def __init__(self, order, options=None):
          self.order, self.calls, self._options = order, 0, dict(fast=True)
      def __call__(self, x):
          return x**2
  @dataclasses.dataclass
  class Config:
      cache: dict = dataclasses.field(default_factory=lambda: dict(plan=1))
  @adcheck.primitive
  def square(x): return x * x
  adcheck.rrule(square)(lambda x: (square(x), lambda dy: (2 * x * dy,)))
function: "lambda x, how=None: x**2"
inputs: {x: [0.5, 2]}
backends: reverse
scenarios:
  - {name: object, constants: {how: {expr: Solver(2)}}}
  - {name: class, constants: {how: {expr: Solver}}}
  - {name: many, constants: {how: {expr: "[Solver(2)] * 20 + [square]"}}}
  - {name: functions, constants: {how: {expr: "{0.5: square}"}}}
  - {name: record, constants: {how: {expr: Config()}}}
  - {name: function, function: Solver(2)}
  - {name: rule, function: square}
  - {name: automatic, backends: manual, function: np.sum, gradient: "lambda x: adcheck.grad(np.sum)(x)"}
