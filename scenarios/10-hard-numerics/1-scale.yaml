# No fixed step or absolute tolerance suits all of these. adcheck measures both.

- name: any-units
  description: The same function in very small and very large units gets the same verdict.
  parameters:
    unit: [1e-20, 1e20]
  function: "lambda x: np.sum(np.sin(x / unit))"
  gradient: "lambda x: np.cos(x / unit) / unit"
  inputs:
    x: {expr: "unit * np.array([0.3, 1.1, 2.5])"}

- name: mixed-units
  description: An Arrhenius rate, whose inputs span eleven orders of magnitude.
  function: "lambda prefactor, energy, kelvin: prefactor * np.exp(-energy / (8.314 * kelvin))"
  inputs: {prefactor: 1e13, energy: 7.5e4, kelvin: 300}

- name: tiny-and-wrong
  description: An absolute tolerance of 1e-8 would pass any gradient of this size.
  broken: the gradient is half of what it should be
  function: "lambda x: 1e-12 * np.sum(x ** 2)"
  gradient: "lambda x: 1e-12 * x"
  inputs: {x: [1, 2, 3]}

- name: near-a-pole
  description: A step of 1e-6 would cross zero, where the logarithm ends.
  function: np.log
  derivative: "lambda x: 1 / x"
  inputs: {x: [1e-9, 1, 1e9]}

- name: one-in-ten-thousand
  description: Entries are tested in groups, so one that is 1% off is found without differencing the rest.
  broken: entry 7321 is 1% too large
  code: |
    def f(x):
        return np.sum(np.sin(x))

    def g(x):
        slope = np.cos(x)
        slope[7321] *= 1.01
        return slope
  gradient: g
  inputs:
    x: {random: uniform, low: -1, high: 1, shape: [10000]}
