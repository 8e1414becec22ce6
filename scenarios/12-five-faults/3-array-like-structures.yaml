# The fault: sol[1, 2] and sol.u[2][1] give a rule two kinds of cotangent, and the rule for indexing never runs.
tags: [array-like-structures]
code: |
  from dataclasses import dataclass

  @dataclass
  class Solution:
      u: list  # the state at each time

      @adcheck.primitive
      def __getitem__(self, index):
          component, time = index
          return self.u[time][component]

  @adcheck.primitive
  def solve(start, rate):
      return Solution([start * np.exp(-rate * time) for time in range(3)])

  @adcheck.rrule(solve)
  def solve_reverse(start, rate):
      solution = solve(start, rate)

      def pullback(dsolution):
          assert dsolution.primal_type is Solution
          dstart, drate = np.zeros_like(start), 0.0
          for time, state in enumerate(solution.u):
              dstart = dstart + dsolution.u[time] * np.exp(-rate * time)
              drate = drate - time * np.sum(dsolution.u[time] * state)
          return dstart, drate
      return solution, pullback

  def entry_cotangent(solution, component, time, dy):
      du = [np.zeros_like(state) for state in solution.u]
      du[time][component] = dy
      return adcheck.Tangent(Solution, u=du)
backends: reverse
inputs:
  start: [1, 2, 3]
  rate: 0.4

scenarios:
  - name: every-access-path
    description: However the solution is read, the solver's pullback gets a `Tangent` of `Solution`.
    parameters:
      path: [index, field, both]
    code: |
      def f(start, rate):
          sol = solve(start, rate)
          if path == "both":
              return sol[1, 2] * sol.u[1][0]
          return sol[1, 2] if path == "index" else sol.u[2][1]
    expect: {rules: [solve]}

  - name: indexing-rule
    description: A rule on `__getitem__` runs, and its cotangent adds to the one from the field.
    code: |
      @adcheck.rrule(Solution.__getitem__)
      def getitem_reverse(self, index):
          component, time = index
          return self[index], lambda dy: (entry_cotangent(self, component, time, dy), adcheck.NoTangent())

      def f(start, rate):
          sol = solve(start, rate)
          return sol[1, 2] * sol.u[1][0]
    expect:
      rules: [solve, Solution.__getitem__]

  - name: indexing-rule-transposed
    description: The two access paths order their indices differently, and this rule follows the wrong one.
    broken: the rule reads the index as (time, component)
    code: |
      @adcheck.rrule(Solution.__getitem__)
      def getitem_reverse(self, index):
          time, component = index
          return self[index], lambda dy: (entry_cotangent(self, component, time, dy), adcheck.NoTangent())
    function: "lambda start, rate: solve(start, rate)[1, 2]"

  - name: cotangent-of-another-type
    description: A structure has one tangent type. A bare array in its place is refused.
    broken: the rule gives the solution a matrix as its cotangent
    code: |
      @adcheck.rrule(Solution.__getitem__)
      def getitem_reverse(self, index):
          def pullback(dy):
              matrix = np.zeros((3, 3))
              matrix[index] = dy
              return matrix, adcheck.NoTangent()
          return self[index], pullback
    function: "lambda start, rate: solve(start, rate)[1, 2]"

  - name: indexing-rule-bypassed
    description: The gradient is right, but not because of the rule. Only `expect.rules` can tell.
    broken: the function reads the field, so the indexing rule that it is meant to test never runs
    code: |
      @adcheck.rrule(Solution.__getitem__)
      def getitem_reverse(self, index):
          component, time = index
          return self[index], lambda dy: (entry_cotangent(self, component, time, dy), adcheck.NoTangent())
    function: "lambda start, rate: solve(start, rate).u[2][1]"
    expect:
      rules: [Solution.__getitem__]
