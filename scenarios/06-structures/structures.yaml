- name: dict
  description: A mapping under `value` becomes a dict. A wrong entry would be reported with its key.
  code: |
    def f(layer, x):
        return np.tanh(layer["weights"] @ x + layer["bias"])
  inputs:
    layer:
      value:
        weights: [[0.5, -0.3], [0.2, 0.8]]
        bias: [0.1, -0.1]
    x: [1, 0.5]

- name: list-of-tuples
  description: Containers nest, and their arrays may differ in shape.
  code: |
    def layer(inputs, outputs):
        return np.random.randn(outputs, inputs) / 2, np.random.randn(outputs) / 2

    def f(layers, x):
        for weights, bias in layers:
            x = np.tanh(weights @ x + bias)
        return x
  inputs:
    layers: {expr: "[layer(2, 3), layer(3, 1)]"}
  constants: {x: [1.0, -0.5]}

- name: dataclass
  description: Float fields are differentiated. Integers, booleans and strings are constants.
  code: |
    from dataclasses import dataclass

    @dataclass(frozen=True)
    class Kernel:
        label: str
        degree: int
        offset: float
        scales: np.ndarray

    def f(kernel, x):
        return (np.sum(kernel.scales * x * x) + kernel.offset) ** kernel.degree
  inputs:
    kernel: {expr: "Kernel('cubic', 3, 0.5, np.array([1.0, 0.2]))"}
    x: [0.7, -1.1]

- name: structured-output
  description: Every float in the result is checked, here in a named tuple.
  code: |
    from typing import NamedTuple

    class Polar(NamedTuple):
        radius: float
        angle: float

    def f(x, y):
        return Polar(np.hypot(x, y), np.arctan2(y, x))
  inputs: {x: 3, y: -4}

- name: callable-object
  description: When the function is an object, its own fields are checked too, as `self.mean` and `self.sigma`.
  code: |
    class Gaussian:
        def __init__(self, mean, sigma):
            self.mean, self.sigma = mean, sigma

        def __call__(self, x):
            return np.exp(-0.5 * ((x - self.mean) / self.sigma) ** 2) / self.sigma
  function: Gaussian(0.5, 2.0)
  inputs: {x: [-1, 0, 2]}

- name: frozen-object
  description: "`stop_gradient` around the object leaves its fields out."
  code: |
    class Polynomial:
        def __init__(self, *coefficients):
            self.coefficients = np.array(coefficients)

        def __call__(self, x):
            return np.polyval(self.coefficients, x)
  function: adcheck.stop_gradient(Polynomial(2.0, -1.0, 0.5))
  inputs: {x: [-1, 0, 2]}
