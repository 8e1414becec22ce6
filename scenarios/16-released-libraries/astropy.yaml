requires: astropy==8.0.3
code: |
  from astropy.modeling import models

  t = np.array([0.5, 1.0, 3.0])

scenarios:
  - name: drude
    description: >-
      astropy 8.0.3: the formula for `d_x_0` has a wrong power of x_0 and a spare factor of 2.
    broken: the derivative in x_0 is wrong
    function: "lambda x: models.Drude1D.evaluate(t, *x)"
    jacobian: "lambda x: np.transpose(models.Drude1D.fit_deriv(t, *x))"
    inputs: {x: [1.5, 2, 0.7]}

  - name: gaussian-2d
    description: >-
      astropy 8.0.3: the derivative in the amplitude is the value divided by the amplitude.
    broken: the derivative is NaN at an amplitude of 0
    function: "lambda x: models.Gaussian2D.evaluate(t, t, *x)"
    jacobian: "lambda x: np.transpose(models.Gaussian2D.fit_deriv(t, t, *x))"
    inputs: {x: [0, 1, 2, 1.5, 0.7, 0.3]}
