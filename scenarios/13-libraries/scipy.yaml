requires: scipy

scenarios:
  - name: rosenbrock-at-the-minimum
    description: The gradient is exactly zero, so a relative tolerance alone would reject any rounding error.
    function: scipy.optimize:rosen
    gradient: scipy.optimize:rosen_der
    hessian: scipy.optimize:rosen_hess
    inputs: {x: [1, 1, 1, 1, 1]}

  - name: digamma-near-the-pole
    description: At 1e-5, a step of 1e-6 is a tenth of the way to the pole, and its slope is 0.3% off.
    function: scipy.special:gammaln
    derivative: scipy.special:digamma
    inputs: {x: 1e-5}
