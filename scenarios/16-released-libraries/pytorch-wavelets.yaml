requires: [torch, pytorch_wavelets==1.3.0, pywt, pkg_resources]
backends: torch
modes: reverse
code: |
  from pytorch_wavelets import DWT1DForward, DWT1DInverse
inputs: {x: [[[1, 2, 4, 8]]]}

scenarios:
  - name: forward-transform
    description: >-
      pytorch_wavelets 1.3.0: the backward crops the padding, and does not add it back to the entries that it
      mirrors.
    broken: the gradient is wrong near the ends
    function: "lambda x: DWT1DForward(wave='db2', mode='symmetric')(x)[0]"

  - name: inverse-transform
    description: >-
      pytorch_wavelets 1.3.0: the backward mirrors the cotangent, where the adjoint of a crop pads with zeros.
    broken: the gradient is wrong near the ends
    function: "lambda x: DWT1DInverse(wave='db2', mode='symmetric')((x, [None]))"
