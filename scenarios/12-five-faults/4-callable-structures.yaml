# The fault: a callable object takes no rule, or its rule drops the gradient of a field.
tags: [callable-structures]
code: |
  from dataclasses import dataclass

  @dataclass
  class Scale:
      factor: float

      @adcheck.primitive
      def __call__(self, x):
          return self.factor * x
function: Scale(3.0)
inputs:
  x: [1, -2, 0.5]

scenarios:
  - name: with-a-field
    description: The object is the rule's first argument, and its cotangent is a `Tangent` with the same fields.
    code: |
      @adcheck.rrule(Scale.__call__)
      def scale_reverse(self, x):
          def pullback(dy):
              return adcheck.Tangent(Scale, factor=np.sum(dy * x)), self.factor * dy
          return self(x), pullback

      @adcheck.frule(Scale.__call__)
      def scale_forward(tangents, self, x):
          dself, dx = tangents
          return self(x), dself.factor * x + self.factor * dx
    expect: {rules: [Scale.__call__]}

  - name: without-fields
    description: An object with no fields gets `NoTangent`. Its operand may be a view, and appear twice.
    code: |
      class Gram:
          @adcheck.primitive
          def __call__(self, x):
              return x.T @ x

      @adcheck.rrule(Gram.__call__)
      def gram_reverse(self, x):
          return self(x), lambda dy: (adcheck.NoTangent(), x @ (dy + dy.T))
    function: "lambda x: Gram()(x.T) @ x"
    inputs:
      x: {random: normal, shape: [2, 3]}
    expect: {rules: [Gram.__call__]}

  - name: field-dropped
    description: The object is built from an input, so a rule that ignores its field loses a term of that input's gradient.
    broken: the rule treats the object as a constant
    code: |
      @adcheck.rrule(Scale.__call__)
      def scale_reverse(self, x):
          return self(x), lambda dy: (adcheck.NoTangent(), self.factor * dy)
    function: "lambda x: np.sum(Scale(x[0])(x))"

  - name: own-field-dropped
    description: When the object is the function, the report names the field.
    broken: the rule's Tangent leaves out `factor`
    code: |
      @adcheck.rrule(Scale.__call__)
      def scale_reverse(self, x):
          return self(x), lambda dy: (adcheck.Tangent(Scale), self.factor * dy)

  - name: hidden-in-a-closure
    description: A rule cannot return a cotangent for a value that it closes over. That is an error, never a dropped term.
    broken:
      reason: the factor is differentiated, but it is not an argument of the primitive
      raises: HiddenValueError
    code: |
      def f(factor, x):
          @adcheck.primitive
          def scale(x):
              return factor * x

          @adcheck.rrule(scale)
          def scale_reverse(x):
              return scale(x), lambda dy: (factor * dy,)

          return scale(x)
    function: f
    inputs: {factor: 3, x: [1, -2, 0.5]}
