# The fault: the pullback of x[mask] uses the booleans as positions.
tags: [mask-indexing]
code: |
  @adcheck.primitive
  def pick(x, mask):
      return x[mask]

  def bijector(a):
      factor = np.linalg.cholesky(a)
      logged = np.tril(factor, -1) + np.diag(np.log(np.diag(factor)))
      return pick(logged, np.tri(len(a), dtype=bool))
function: bijector
inputs:
  a: {random: spd, shape: [3, 3], structure: symmetric}

scenarios:
  - name: any-rank
    description: A mask may cover one axis of an array, several, or all.
    parameters:
      rank: [1, 2, 3]
    function: "lambda x, mask: x[mask] ** 2"
    inputs:
      x: {random: normal, shape: [2, 3, 2]}
    constants:
      mask: {expr: "np.indices((2, 3, 2)[:rank]).sum(axis=0) % 2 == 1"}

  - name: after-a-custom-rule
    description: A mask works on the output of a custom rule as on any other array.
    code: |
      @adcheck.primitive
      def gram(x):
          return x @ x.T

      @adcheck.rrule(gram)
      def gram_reverse(x):
          return gram(x), lambda dy: ((dy + dy.T) @ x,)
    function: "lambda x: gram(x)[np.tri(3, dtype=bool)]"
    inputs:
      x: {random: normal, shape: [3, 2]}
    expect: {rules: [gram]}

  - name: right-rule
    description: The pullback writes the cotangent back through the mask.
    code: |
      @adcheck.rrule(pick)
      def pick_reverse(x, mask):
          def pullback(dy):
              dx = np.zeros_like(x)
              dx[mask] = dy
              return dx, adcheck.NoTangent()
          return pick(x, mask), pullback
    expect: {rules: [pick]}

  - name: booleans-as-positions
    description: Read as positions, False and True send every cotangent to the first two entries.
    broken: the pullback uses the mask's booleans as positions
    code: |
      @adcheck.rrule(pick)
      def pick_reverse(x, mask):
          def pullback(dy):
              dx = np.zeros(x.size)
              for position, cotangent in zip(mask.ravel(), dy):
                  dx[int(position)] += cotangent
              return dx.reshape(x.shape), adcheck.NoTangent()
          return pick(x, mask), pullback

  - name: booleans-as-positions-crash
    description: When the pullback crashes, the traceback also shows the forward call that it belongs to.
    broken:
      reason: the pullback expects one cotangent for each entry of the mask, picked or not
      raises: IndexError
    code: |
      @adcheck.rrule(pick)
      def pick_reverse(x, mask):
          def pullback(dy):
              dx = np.zeros(x.size)
              for k, position in enumerate(mask.ravel()):
                  dx[int(position)] += dy[k]
              return dx.reshape(x.shape), adcheck.NoTangent()
          return pick(x, mask), pullback
