- name: math-module
  description: "`math` functions, `float` and the built-in `sum` keep the derivative."
  code: |
    import math

    def f(x):
        return math.log(sum(math.exp(float(entry)) for entry in x))
  inputs: {x: [0.5, -1, 2]}

- name: array-of-scalars
  description: "`np.array` and `np.asarray` may be given differentiated values."
  code: |
    def f(angle, point):
        c, s = np.cos(angle), np.sin(angle)
        return np.array([[c, -s], [s, c]]) @ np.asarray(point, dtype=float)
  inputs: {angle: 0.6, point: [1, 2]}

- name: append-and-stack
  description: Results collect in a list, as in this recurrence for the Chebyshev polynomials.
  code: |
    def f(x):
        terms = [np.ones_like(x), x]
        while len(terms) < 5:
            terms.append(2 * x * terms[-1] - terms[-2])
        return np.stack(terms, axis=1)
  inputs: {x: [-0.8, 0.1, 0.6]}

- name: power-spectrum
  description: Real in and real out, with complex numbers in between.
  function: "lambda x: np.abs(np.fft.rfft(x)) ** 2"
  inputs:
    x: {random: normal, shape: [6]}
