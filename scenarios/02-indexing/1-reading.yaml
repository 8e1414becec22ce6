inputs:
  x: {random: normal, shape: [3, 4]}

scenarios:
  - name: integers
    description: Entries that are never read have a zero gradient, and that is checked too.
    function: "lambda x: x[0, 1] * x[-1, -2]"

  - name: slices
    description: Overlapping and reversed slices add their cotangents together.
    function: "lambda x: x[1:, ::-2] * x[:-1, :2]"

  - name: ellipsis-and-new-axis
    description: The table of differences between the entries of each row.
    function: "lambda x: np.sin(x[..., None] - x[..., None, :])"

  - name: repeated-indices
    description: An entry that is read three times collects three cotangents.
    function: "lambda x, picks: np.sum(x[picks])"
    inputs: {x: [1, 2, 3]}
    constants: {picks: [0, 2, 0, 0]}
    expect:
      gradient: {x: [3, 0, 1]}

  - name: one-entry-per-row
    description: Two index arrays pick pairs, as a cross-entropy picks each row's label.
    code: |
      def f(x, labels):
          return np.mean(np.log(np.sum(np.exp(x), axis=1)) - x[np.arange(len(x)), labels])
    constants: {labels: [3, 0, 3]}

  - name: arrays-around-a-slice
    description: Index arrays with a slice between them move their axis to the front, and the pullback moves it back.
    function: "lambda x: x[[0, 1], :, [2, 0]] ** 2"
    inputs:
      x: {random: normal, shape: [2, 4, 3]}

  - name: computed-indices
    description: Indices may depend on the input. This picks the two largest entries of each row.
    function: "lambda x: np.take_along_axis(x, np.argsort(x, axis=1)[:, -2:], axis=1)"
