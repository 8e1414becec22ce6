- name: hidden-by-a-constant
  description: A temperature of exactly 1 hides a missing square. The search moves it.
  broken: the gradient divides by tau, and not by its square
  search: true
  function: "lambda x, tau: np.sum((x / tau) ** 2)"
  gradient: "lambda x, tau: 2 * x / tau"
  inputs: {x: [0.5, -1.5, 2.0]}
  constants: {tau: 1.0}

- name: axes-and-options
  description: "`shapes` says which axes go together, and `options` which keywords to try."
  code: |
    def loss(w, X, reduction="sum"):
        return getattr(np, reduction)((X @ w) ** 2)

    def gradient(w, X, reduction="sum"):
        return 2 * X.T @ (X @ w) / (len(X) if reduction == "mean" else 1)
  function: loss
  gradient: gradient
  inputs: {w: {random: normal, shape: [3]}}
  constants: {X: {random: normal, shape: [3, 3]}}
  search: {trials: 60}
  shapes: {w: d, X: n d}
  options: {reduction: [sum, mean]}

- name: in-fortran-order
  description: A finding about a layout or a transform is kept with `under`, and needs no search to show.
  broken: the vjp reads its cotangent in the order of memory
  under: transposed
  function: "lambda x: np.sin(x)"
  vjp: "lambda x, seed: np.cos(x) * seed.ravel('K').reshape(x.shape)"
  inputs: {x: {random: normal, shape: [2, 3]}}
