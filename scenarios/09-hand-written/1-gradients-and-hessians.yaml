# A hand-written derivative takes the function's arguments. adcheck only calls the two, so they can be any code.
code: |
  def loss(w, X, y):
      return np.sum(np.logaddexp(0, X @ w) - y * (X @ w))

  def probability(w, X):
      return 1 / (1 + np.exp(-X @ w))

  def loss_gradient(w, X, y):
      return X.T @ (probability(w, X) - y)
function: loss
gradient: loss_gradient
inputs:
  w: {random: normal, shape: [3]}
constants:
  X: {random: normal, shape: [6, 3]}
  y: [1, 0, 0, 1, 1, 0]

scenarios:
  - name: gradient
    description: The gradient of a logistic regression, at three random points.
    points: 3

  - name: returned
    description: The function returns its value and its gradient together, as many optimisers want.
    function: "lambda w, X, y: (loss(w, X, y), loss_gradient(w, X, y))"
    gradient: returned

  - name: beside-the-engine
    description: With `backends`, one scenario checks your derivative and adcheck's.
    backends: [manual, reverse]

  - name: hessian
    description: A Hessian is checked against differences of the gradient.
    code: |
      def loss_hessian(w, X, y):
          p = probability(w, X)
          return (X.T * p * (1 - p)) @ X
    hessian: loss_hessian
    order: 2

  - name: hessian-vector-product
    description: "`hessp` takes the function's arguments and then a vector."
    code: |
      def loss_hessp(w, X, y, v):
          p = probability(w, X)
          return X.T @ (p * (1 - p) * (X @ v))
    hessp: loss_hessp

  - name: within-a-budget
    description: For a costly function, `budget` limits the calls and the seconds of each check.
    budget: {calls: 200, seconds: 60}

  - name: wrong-hessian
    description: Errors are given by row and column. The mark names the Hessian, so the gradient must still pass.
    broken:
      hessian: the weights are p, and should be p (1 - p)
    hessian: "lambda w, X, y: (X.T * probability(w, X)) @ X"

  - name: several-inputs
    description: With several inputs, return a tuple in the order of the function's parameters.
    gradient: "lambda w, X, y: (loss_gradient(w, X, y), np.outer(probability(w, X) - y, w))"
    inputs:
      w: {random: normal, shape: [3]}
      X: {random: normal, shape: [6, 3]}
    constants:
      y: [1, 0, 0, 1, 1, 0]
