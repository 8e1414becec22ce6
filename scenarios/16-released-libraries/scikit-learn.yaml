requires: scikit-learn==1.9.1

scenarios:
  - name: tsne
    description: >-
      scikit-learn 1.9.1: pairs are weighted by (1 + d²/ν)^(-(ν + 1)/2), where the gradient has (1 + d²/ν)^-1.
    broken: the gradient is wrong for three components
    code: |
      from sklearn.manifold._t_sne import _kl_divergence

      def objective(x):
          return _kl_divergence(x, np.array([0.1, 0.15, 0.25]), 2, n_samples=3, n_components=3)
    function: "lambda x: objective(x)[0]"
    gradient: "lambda x: objective(x)[1]"
    inputs: {x: [0, 0, 0, 1, 0.5, 0.2, -0.5, 2, 1]}

  - name: mlp-regressor
    description: >-
      scikit-learn 1.9.1: the squared loss is a mean over the outputs, and its gradient is that of their sum.
    broken: the gradient that L-BFGS gets is twice that of its loss, for two outputs
    code: |
      from sklearn.neural_network import MLPRegressor

      X, y = np.array([[1.0], [2.0]]), np.array([[1.0, 3.0], [2.0, 5.0]])
      model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=0).fit(X, y)

      def objective(x):
          return model._loss_grad_lbfgs(x, X, y, None, [X, None], [None], [None], [None])
    function: "lambda x: objective(x)[0]"
    gradient: "lambda x: objective(x)[1]"
    inputs: {x: [0.5, -1, 0.2, 0.3]}

  - name: kernel-power
    description: >-
      scikit-learn 1.9.1: `Exponentiation` multiplies a zero gradient by 0 to a negative power.
    broken: the gradient is NaN where the kernel is zero
    code: |
      from sklearn.gaussian_process.kernels import WhiteKernel

      kernel, X = WhiteKernel() ** 0.5, np.array([[0.0], [1.0]])
    function: "lambda x: kernel.clone_with_theta(x)(X)"
    jacobian: "lambda x: kernel.clone_with_theta(x)(X, eval_gradient=True)[1]"
    inputs: {x: [0.5]}
