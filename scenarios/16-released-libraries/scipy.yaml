requires: scipy==1.17.1
code: |
  from scipy import special

scenarios:
  - name: assoc-legendre-p
    description: >-
      SciPy 1.17.1: at x = 1 the value is normalised, and the derivative is not.
    broken: the derivative is -30, and should be -5.12
    function: "lambda x: special.assoc_legendre_p(3, 2, x, norm=True)[0]"
    derivative: "lambda x: special.assoc_legendre_p(3, 2, x, norm=True, diff_n=1)[1]"
    inputs: {x: [1]}

  - name: lmbda
    description: >-
      SciPy 1.17.1: for a fractional order, the derivative of this even function is that at abs(x).
    broken: the derivative has the wrong sign
    function: "lambda x: special.lmbda(1.5, x)[0]"
    jacobian: "lambda x: special.lmbda(1.5, x)[1]"
    inputs: {x: -0.4}
