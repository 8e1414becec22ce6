requires: statsmodels==0.15.0
code: |
  X = np.column_stack([np.ones(8), np.linspace(-1, 1, 8)])
  counts = np.array([0, 2, 1, 0, 3, 1, 5, 4])
function: model.loglike
gradient: model.score

scenarios:
  - name: state-space-score
    description: >-
      statsmodels 0.15.0: the chain rule for untransformed parameters uses the Jacobian without transposing
      it.
    broken: the score is wrong wherever the transform mixes parameters
    code: |
      from statsmodels.tsa.statespace.sarimax import SARIMAX

      model = SARIMAX(counts - 2.0, order=(2, 0, 0))
    function: "lambda x: model.loglike(x, transformed=False)"
    gradient: "lambda x: model.score(x, transformed=False)"
    inputs: {x: [0.3, 0.2, 1.1]}

  - name: autoreg-score
    description: >-
      statsmodels 0.15.0: the score is not divided by the variance of the residuals.
    broken: the score is too large by that variance
    code: |
      from statsmodels.tsa.ar_model import AutoReg

      model = AutoReg(1.0 * counts, 1)
    inputs: {x: [0.3, 0.2]}

  - name: fractional-logit
    description: >-
      statsmodels 0.15.0: the model accepts fractions, as its score does, but its likelihood assumes 0 or 1.
    broken: the score is not the gradient of the likelihood
    code: |
      from statsmodels.discrete.discrete_model import Logit

      model = Logit(counts / 5, X)
    inputs: {x: [0.3, 0.2]}

  - name: truncated-score
    description: >-
      statsmodels 0.15.0: the score builds the model of the truncated counts without passing `p`.
    broken: the score mixes two parameterisations
    code: |
      from statsmodels.discrete.truncated_model import TruncatedLFGeneralizedPoisson

      model = TruncatedLFGeneralizedPoisson(counts, X)
    inputs: {x: [0.3, 0.2, 0.5]}

  - name: negative-binomial-p
    description: >-
      statsmodels 0.15.0: the mixed derivative has (2 - p)² in a term that needs 2 - p, so only p = 1 and 2
      are right.
    broken: {hessian: the derivatives that mix alpha with the coefficients are wrong}
    code: |
      from statsmodels.discrete.discrete_model import NegativeBinomialP

      model = NegativeBinomialP(counts, X, p=1.5)
    hessian: model.hessian
    inputs: {x: [0.3, 0.2, 0.5]}

  - name: zero-inflated-poisson
    description: >-
      statsmodels 0.15.0: the mixed block is filled above the diagonal, then overwritten from the empty one
      below.
    broken: {hessian: the derivatives that mix the inflation with the count model are zero}
    code: |
      from statsmodels.discrete.count_model import ZeroInflatedPoisson

      model = ZeroInflatedPoisson(counts, X)
    hessian: model.hessian
    inputs: {x: [-0.8, 0.7, 0.1]}

  - name: ols-hessian
    description: >-
      statsmodels 0.15.0: X'X is taken for the Hessian of the sum of squared residuals, which is 2 X'X.
    broken: {hessian: the Hessian is wrong unless the scale is given}
    code: |
      from statsmodels.regression.linear_model import OLS

      model = OLS(1.0 * counts, X)
    hessian: model.hessian
    inputs: {x: [0.3, 0.2]}

  - name: constraints-penalty
    description: >-
      statsmodels 0.15.0: the weights belong to the restrictions, and `deriv` applies them to the parameters.
    broken: the gradient is wrong for unequal weights
    code: |
      from statsmodels.base._penalties import L2ConstraintsPenalty

      penalty = L2ConstraintsPenalty(weights=np.array([1.0, 3.0]), restriction=np.array([[1.0, -1.0], [1.0, 2.0]]))
    function: penalty.func
    gradient: penalty.deriv
    inputs: {x: [0.3, 0.2]}

  - name: frank-generator
    description: >-
      statsmodels 0.15.0: `TransfFrank.deriv` returns θ / (exp(θt) - 1), though the generator decreases.
    broken: the derivative has the wrong sign
    code: |
      from statsmodels.distributions.copula.transforms import TransfFrank
    function: "lambda x: TransfFrank().evaluate(x, 2.0)"
    gradient:
    derivative: "lambda x: TransfFrank().deriv(x, 2.0)"
    inputs: {x: [0.5]}

  - name: gumbel-generator
    description: >-
      statsmodels 0.15.0: `TransfGumbel.deriv2` raises a negative logarithm to the power θ.
    broken: the second derivative is NaN unless θ is whole
    code: |
      from statsmodels.distributions.copula.transforms import TransfGumbel
    function: "lambda x: TransfGumbel().deriv(x, 2.5)"
    gradient:
    derivative: "lambda x: TransfGumbel().deriv2(x, 2.5)"
    inputs: {x: [0.5]}
