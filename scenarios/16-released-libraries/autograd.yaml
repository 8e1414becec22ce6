requires: autograd==1.9.1
backends: autograd
modes: reverse
code: |
  import autograd.numpy as anp

scenarios:
  - name: repeat
    description: >-
      autograd 1.9.1: `grad_repeat` slices the shape with `axis + 1`, which is 0 for the axis -1.
    broken: the gradient sums the wrong entries
    function: "lambda x: anp.repeat(x, 2, axis=-1)"
    inputs: {x: [[1, 2], [3, 4]]}

  - name: transpose
    description: >-
      autograd 1.9.1: `grad_transpose` inverts the axes with `argsort`, which sorts negative ones first.
    broken: the gradient is not transposed back
    function: "lambda x: anp.transpose(x, (-1, 0))"
    inputs: {x: [[1, 2], [3, 4]]}

  - name: tile
    description: >-
      autograd 1.9.1: `grad_tile` matches `reps` with the first axes, and NumPy with the last.
    broken: the gradient sums the wrong entries
    function: "lambda x: anp.tile(x, 2)"
    inputs: {x: [[1, 2], [3, 4]]}

  - name: kron
    description: >-
      autograd 1.9.1: `grad_kron` swaps one pair of axes, which is enough only for matrices.
    broken: the gradient is wrong for three axes
    function: "lambda x: anp.kron(x, np.arange(8.0).reshape(2, 2, 2))"
    inputs: {x: [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}

  - name: sum-where
    description: >-
      autograd 1.9.1: `grad_np_sum` accepts `where` and ignores it.
    broken: an entry that is left out gets a gradient
    function: "lambda x: anp.sum(x, where=np.array([True, False]))"
    inputs: {x: [1, 2]}

  - name: prod
    description: >-
      autograd 1.9.1: `grad_np_prod` divides the product by each entry.
    broken: the gradient of a zero is NaN
    function: anp.prod
    inputs: {x: [0, 2]}

  - name: max
    description: >-
      autograd 1.9.1: `fwd_grad_chooser` puts negative axes back in the wrong order.
    broken: the jvp is NaN
    modes: forward
    function: "lambda x: anp.max(x, axis=(-2, -1))"
    inputs: {x: [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}

  - name: arccosh
    description: >-
      autograd 1.9.1: the rule has sqrt(x² - 1) for sqrt(x - 1) sqrt(x + 1), which differ left of the
      imaginary axis.
    broken: the gradient has the wrong sign
    function: "lambda x: anp.real(anp.arccosh(x + 1j))"
    inputs: {x: [-2]}

  - name: norm
    description: >-
      autograd 1.9.1: `norm_vjp` puts negative axes back in the wrong places.
    broken: the gradient mixes the matrices of a batch
    function: "lambda x: anp.linalg.norm(x, axis=(-2, -1))"
    inputs: {x: [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}

  - name: slogdet
    description: >-
      autograd 1.9.1: the rule drops the cotangent of the sign, which varies for a complex matrix.
    broken: the gradient of the sign is zero
    function: "lambda x: anp.real(anp.linalg.slogdet(x + 1j)[0])"
    inputs: {x: [[2]]}

  - name: pinv
    description: >-
      autograd 1.9.1: `grad_pinv` transposes without conjugating.
    broken: the gradient is wrong for a complex matrix that is not square
    function: "lambda x: anp.real(anp.linalg.pinv(x + 1j))"
    inputs: {x: [[1, 2]]}

  - name: solve-triangular
    description: >-
      autograd 1.9.1: the rule accepts `unit_diagonal` and ignores it.
    requires: [autograd==1.9.1, scipy]
    broken: the gradient uses the stored diagonal
    code: |
      from autograd.scipy.linalg import solve_triangular
    function: "lambda x: solve_triangular(np.array([[2.0, 1], [0, 3]]), x, unit_diagonal=True)"
    inputs: {x: [1, 2]}

  - name: rfft-norm
    description: >-
      autograd 1.9.1: `make_rfft_factors` takes any `norm` but None for "ortho".
    broken: the gradient is n times too large
    function: "lambda x: anp.real(anp.fft.rfft(x, norm='forward'))"
    inputs: {x: [1, 2, 3, 5]}

  - name: rfft-length
    description: >-
      autograd 1.9.1: `get_fft_args` calls the length `d`, so it misses the keyword `n`.
    broken: the gradient is that of the unpadded length
    function: "lambda x: anp.real(anp.fft.rfft(x, n=6))"
    inputs: {x: [1, 2, 3, 5]}
