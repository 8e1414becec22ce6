requires: [torch, entmax==1.3]
backends: torch
modes: reverse
order: 2
code: |
  import entmax
inputs: {x: [1, 0.5, -3]}

scenarios:
  - name: entmax15
    description: >-
      entmax 1.3: the backward takes the square root of the outputs, whose slope is infinite at 0.
    broken: {hessian: the second derivative is NaN where an output is zero}
    function: "lambda x: entmax.entmax15(x)[0]"

  - name: entmax-bisect
    description: >-
      entmax 1.3: the backward masks a power of the outputs with `where`, which does not mask its infinite
      slope.
    broken: {hessian: the second derivative is NaN where an output is zero}
    function: "lambda x: entmax.entmax_bisect(x, 1.5)[0]"
