# The fault: a zero or not-implemented cotangent crashes a pullback, or a missing derivative reads as zero.
tags: [symbolic-cotangents]
code: |
  @adcheck.primitive
  def power(x, exponent):
      return x ** exponent

  def register(exponent_cotangent):
      @adcheck.rrule(power)
      def power_reverse(x, exponent):
          return power(x, exponent), lambda dy: (dy * exponent * x ** (exponent - 1), exponent_cotangent)
backends: reverse
function: "lambda x, exponents: np.sum(power(x, exponents[0]))"
inputs:
  x: [0.5, 2, 3]
  exponents: [1.5, 4]

scenarios:
  - name: zero-reaches-an-index
    description: A `ZeroTangent` passes through indexing. The engine skips pullbacks that would get only zeros.
    code: |
      @adcheck.primitive
      def with_sign(x, other):
          return x * np.sign(other)

      @adcheck.rrule(with_sign)
      def with_sign_reverse(x, other):
          return with_sign(x, other), lambda dy: (dy * np.sign(other), adcheck.ZeroTangent())
    function: "lambda x: with_sign(x[0], x[1:][0])"
    inputs: {x: [2, -1, 3]}
    expect:
      gradient: {x: [-1, 0, 0]}
      rules: [with_sign]

  - name: missing-but-not-needed
    description: "`not_implemented` is harmless while no requested gradient depends on it."
    code: |
      register(adcheck.not_implemented("the derivative by the exponent"))
    inputs: {x: [0.5, 2, 3]}
    constants: {exponents: [1.5, 4]}
    expect: {rules: [power]}

  - name: missing-and-needed
    description: Once a gradient depends on it, it is an error with its reason and line. It never reads as zero.
    code: |
      register(adcheck.not_implemented("the derivative by the exponent"))
    expect: {raises: MissingDerivativeError}

  - name: mixed-list
    description: In a list, a number, a `NoTangent` and a `not_implemented` each keep their own meaning.
    code: |
      @adcheck.primitive
      def monomial(parts):
          x, degree, coefficient = parts
          return coefficient * x ** degree

      @adcheck.rrule(monomial)
      def monomial_reverse(parts):
          x, degree, coefficient = parts

          def pullback(dy):
              dx = dy * coefficient * degree * x ** (degree - 1)
              return ([dx, adcheck.NoTangent(), adcheck.not_implemented("the coefficient is fixed")],)
          return monomial(parts), pullback
    function: "lambda x: monomial([x[1], 3, 0.5])"
    inputs: {x: [1, 2]}
    expect:
      gradient: {x: [0, 6]}
      rules: [monomial]

  - name: missing-written-as-zero
    description: A zero in place of a derivative that nobody wrote is silently wrong, until it is checked.
    broken: the rule returns ZeroTangent for the exponent, on which the result depends
    code: |
      register(adcheck.ZeroTangent())
