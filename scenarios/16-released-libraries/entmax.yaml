requires: [torch, entmax]
backends: torch
modes: reverse
order: 2
code: |
  import entmax
inputs: {x: [1, 0.5, -3]}

scenarios:
  # entmax 1.3: the backward takes the square root of the outputs, whose slope is infinite at 0.
  - name: entmax15
    broken: {hessian: the second derivative is NaN where an output is zero}
    function: "lambda x: entmax.entmax15(x)[0]"

  # entmax 1.3: the backward masks a power of the outputs with `where`, which does not mask its infinite slope.
  - name: entmax-bisect
    broken: {hessian: the second derivative is NaN where an output is zero}
    function: "lambda x: entmax.entmax_bisect(x, 1.5)[0]"
