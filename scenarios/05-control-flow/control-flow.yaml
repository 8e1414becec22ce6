- name: branch
  description: The derivative is that of the branch taken, so check a point on each.
  parameters:
    at: [0.4, -3.0]
  code: |
    def huber(r):
        if abs(r) <= 1:
            return r ** 2 / 2
        return abs(r) - 0.5
  function: huber
  inputs:
    r: {expr: at}

- name: until-converged
  description: The number of iterations depends on the input. This is Newton's square root.
  code: |
    def f(a):
        root = a
        while abs(root * root - a) > 1e-14 * a:
            root = (root + a / root) / 2
        return root
  inputs: {a: 4}
  expect:
    value: 2
    gradient: {a: 0.25}

- name: time-steps
  description: Fifty steps of a damped pendulum, differentiated by its starting angle and its damping.
  code: |
    def f(angle, damping):
        speed = 0.0
        for _ in range(50):
            speed -= 0.05 * (np.sin(angle) + damping * speed)
            angle += 0.05 * speed
        return angle, speed
  inputs: {angle: 1.2, damping: 0.3}

- name: recursion
  description: De Casteljau's construction of a point on a Bézier curve.
  code: |
    def f(points, t):
        if len(points) == 1:
            return points[0]
        return f((1 - t) * points[:-1] + t * points[1:], t)
  inputs:
    points: [[0, 0], [1, 2], [3, 3], [4, 0]]
    t: 0.3

- name: caught-exception
  description: The factorisation fails until enough is added to the diagonal. Failed attempts leave no trace.
  code: |
    def f(a):
        for jitter in (0, 0.1, 1, 10):
            try:
                factor = np.linalg.cholesky(a + jitter * np.eye(2))
            except np.linalg.LinAlgError:
                continue
            return np.sum(np.log(np.diag(factor)))
  inputs:
    a: {value: [[1, 1.5], [1.5, 1]], structure: symmetric}
