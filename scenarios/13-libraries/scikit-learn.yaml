# These call private functions, because that is where scikit-learn keeps its gradients.
requires: scikit-learn
gradient: returned

scenarios:
  - name: multinomial-loss-float32
    description: The loss comes back as a Python float, but it has only the digits of a float32.
    code: |
      from sklearn._loss import HalfMultinomialLoss
      from sklearn.linear_model._linear_loss import LinearModelLoss

      loss = LinearModelLoss(base_loss=HalfMultinomialLoss(n_classes=3), fit_intercept=True)
    function: loss.loss_gradient
    inputs:
      coef: {random: normal, shape: [3, 5], scale: 0.5, dtype: float32}
    constants:
      X: {random: normal, shape: [60, 4], dtype: float32}
      y: {expr: "np.arange(60) % 3", dtype: float32}
      l2_reg_strength: 0.01

  - name: tsne-two-components
    description: With two components the kernel has one degree of freedom, and the gradient is right.
    code: &tsne |
      from sklearn.manifold._t_sne import _kl_divergence

      samples = 10
      affinities = np.random.rand(samples * (samples - 1) // 2)
      affinities /= 2 * affinities.sum()

      def f(embedding):
          components = embedding.size // samples
          degrees_of_freedom = max(components - 1, 1)  # as TSNE chooses it
          return _kl_divergence(embedding, affinities, degrees_of_freedom, samples, components)
    inputs:
      embedding: {random: normal, shape: [20], scale: 0.01}

  - name: tsne-three-components
    description: The error grows with the squared distances. At a spread of 0.01 it is a few parts in 10,000.
    broken: >-
      scikit-learn 1.9 weights each pair by the kernel (1 + d²/ν)^(-(ν + 1)/2), where the gradient has
      (1 + d²/ν)^-1. The two agree only at ν = 1, and three components give ν = 2
    code: *tsne
    inputs:
      embedding: {random: normal, shape: [30], scale: 0.01}
