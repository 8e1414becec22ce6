# The fault: an early return leaves dead code behind it, and the gradient is silently nothing.
tags: [unreachable-blocks]
code: |
  @adcheck.primitive
  def first_positive(x):
      with adcheck.inbounds():
          for i in range(len(x)):
              if x[i] > 0:
                  return x[i] ** 2
      return 0.0
inputs:
  x: [-1, 3, 2]
expect:
  gradient: {x: [0, 6, 0]}

scenarios:
  - name: return-inside-inbounds
    description: The code after the return never runs, and adds nothing to the gradient.
    code: |
      def f(x):
          with adcheck.inbounds():
              return x[1] ** 2
          return np.sum(x)

  - name: return-inside-try
    description: The result is fixed before `finally` runs, whatever that does to the variable.
    code: |
      @adcheck.inbounds()
      def f(x):
          y = x[1] ** 2
          try:
              with np.errstate(all="raise"):
                  return y
          finally:
              y = y * x[2]

  - name: return-inside-a-loop
    description: With no rule, the body is differentiated up to the return.
    function: first_positive

  - name: right-rule
    description: The pullback leaves its loop where the function did, and returns its cotangent on every path.
    code: |
      @adcheck.rrule(first_positive)
      def first_positive_reverse(x):
          def pullback(dy):
              dx = np.zeros_like(x)
              for i in range(len(x)):
                  if x[i] > 0:
                      dx[i] = 2 * x[i] * dy
                      break
              return (dx,)
          return first_positive(x), pullback
    function: first_positive
    expect: {rules: [first_positive]}

  - name: falls-through-to-zero
    description: A gradient that is zero where the function moves is named as such.
    broken: the pullback falls through to the zero that belongs to the function's last line
    code: |
      @adcheck.rrule(first_positive)
      def first_positive_reverse(x):
          def pullback(dy):
              dx = np.zeros_like(x)
              for i in range(len(x)):
                  if x[i] > 0:
                      dx[i] = 2 * x[i] * dy
                      break
              return (adcheck.ZeroTangent(),)
          return first_positive(x), pullback
    function: first_positive
    expect:

  - name: falls-through-to-none
    description: A pullback that returns nothing is reported, and not taken for a zero.
    broken: the pullback's return sits after a break, where it cannot be reached
    code: |
      @adcheck.rrule(first_positive)
      def first_positive_reverse(x):
          def pullback(dy):
              dx = np.zeros_like(x)
              for i in range(len(x)):
                  if x[i] > 0:
                      dx[i] = 2 * x[i] * dy
                      break
                      return (dx,)
          return first_positive(x), pullback
    function: first_positive
    expect:
