# baseline.json was written before integers, whole Jacobians and `bits` were recorded. Never regenerate it.
code: |
  from scipy.sparse.linalg import LinearOperator

  A = np.sin(np.arange(40 * 150.0) ** 1.5).reshape(40, 150)
inputs: {x: {expr: "np.cos(np.arange(150.0))"}}
scenarios:
  - {name: dense, function: "lambda x: (A @ x, np.argmax(x))"}
  - {name: matrix, function: "lambda x: A @ x", jacobian: "lambda x: A"}
  - {name: operator, function: "lambda x: A @ x", jacobian: "lambda x: LinearOperator(A.shape, A.dot)"}
  - {name: hessians, function: "lambda x: np.sin(x) * x[0]", order: 2, inputs: {x: [1, 2, 3, 4, 5]}}
  - {name: half, function: "lambda x: x * x", inputs: {x: {expr: "np.linspace(1, 2, 40, dtype='float16')"}}}
  - {name: kernel, function: "lambda x: x * x", against: np.square}
