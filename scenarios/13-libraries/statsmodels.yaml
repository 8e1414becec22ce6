requires: statsmodels

scenarios:
  - name: logit-at-the-optimum
    description: The score is zero at the fit, and the coefficient of income is 10,000 times as sensitive as the others.
    code: |
      from statsmodels.discrete.discrete_model import Logit

      age, income = np.random.randn(200), np.random.uniform(20_000, 90_000, 200)
      bought = np.random.rand(200) < 1 / (1 + np.exp(2 - 0.5 * age - 4e-5 * income))
      model = Logit(1.0 * bought, np.column_stack([np.ones(200), age, income]))
    function: model.loglike
    gradient: model.score
    hessian: model.hessian
    inputs:
      params: {expr: "model.fit(disp=False).params"}

  - name: ols-given-scale
    description: With the variance given, the score and the Hessian are both right.
    code: &ols |
      from statsmodels.regression.linear_model import OLS

      X = np.column_stack([np.ones(30), np.random.randn(30, 2)])
      model = OLS(X @ [1, 2, -1] + np.random.randn(30), X)
    function: model.loglike
    gradient: model.score
    hessian: model.hessian
    inputs: {params: [0.8, 2.1, -0.7]}
    constants: {scale: 1.5}

  - name: ols-default-scale
    description: By default the variance is profiled out. The score is still right.
    broken:
      hessian: statsmodels 0.15 takes X'X as the Hessian of the sum of squared residuals, which is 2 X'X
    code: *ols
    function: model.loglike
    gradient: model.score
    hessian: model.hessian
    inputs: {params: [0.8, 2.1, -0.7]}

  - name: frank-copula-generator
    description: The generator of a copula decreases, so its derivative must be negative.
    broken: statsmodels 0.15 returns θ / (exp(θt) - 1) from `TransfFrank.deriv`, which has the wrong sign
    code: |
      from statsmodels.distributions.copula.transforms import TransfFrank

      generator = TransfFrank()
    function: generator.evaluate
    derivative: generator.deriv
    inputs:
      t: {value: [0.2, 0.5, 0.9], bounds: [0, 1]}
    constants: {theta: 2.0}

  - name: zero-inflated-poisson
    description: The second derivatives that mix the inflation with the count model come back as zero.
    broken:
      hessian: statsmodels 0.15 fills the upper triangle's mixed block, then overwrites it from the empty lower one
    code: |
      from statsmodels.discrete.count_model import ZeroInflatedPoisson

      X = np.column_stack([np.ones(50), np.random.randn(50)])
      model = ZeroInflatedPoisson(np.random.poisson(2, 50) * (np.random.rand(50) < 0.7), X)
    function: model.loglike
    gradient: model.score
    hessian: model.hessian
    inputs: {params: [-0.8, 0.7, 0.1]}
