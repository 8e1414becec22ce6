code: |
  from scale import FACTOR

  def f(x, power=2):
      label = f"{power:>{power}}"
      return FACTOR * np.sin(x) ** len(label)
scenarios:
  - name: short
    tags: sample
    inputs: {x: [0.5, 1]}
  - name: long
    inputs: {x: {expr: "np.geomspace(1e-5, 1, 100)"}}
  - name: known
    function: np.sin
    derivative: "lambda x: x * np.nan"
    inputs: {x: 1}
    broken: a sample of a known failure
  - name: raises
    function: "lambda x: x[5]"
    inputs: {x: [1]}
  - name: absent
    inputs: {x: 1}
    requires: no_such_package
