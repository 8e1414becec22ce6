# Kepler's equation, E - e sin E = M, is solved by iteration. Its derivative needs only the solution.
code: |
  @adcheck.primitive
  def anomaly(mean, eccentricity):
      angle = mean
      for _ in range(8):
          angle = angle - (angle - eccentricity * np.sin(angle) - mean) / (1 - eccentricity * np.cos(angle))
      return angle

  def f(mean, eccentricity):
      return np.cos(anomaly(mean, eccentricity)) - eccentricity
inputs:
  mean: [0.4, 1.5, 2.8]
  eccentricity: 0.3
expect:
  rules: [anomaly]

scenarios:
  - name: reverse-rule
    description: >-
      A pullback gives one cotangent per argument, and `expect.rules` proves that the rule ran.
      Forward mode has no rule here, so it differentiates the body.
    code: |
      @adcheck.rrule(anomaly)
      def anomaly_reverse(mean, eccentricity):
          angle = anomaly(mean, eccentricity)

          def pullback(dangle):
              dmean = dangle / (1 - eccentricity * np.cos(angle))
              return dmean, np.sum(dmean * np.sin(angle))
          return angle, pullback

  - name: forward-rule
    description: A forward rule takes the tangents first. A rule written in NumPy can itself be differentiated.
    code: |
      @adcheck.frule(anomaly)
      def anomaly_forward(tangents, mean, eccentricity):
          dmean, deccentricity = tangents
          angle = anomaly(mean, eccentricity)
          return angle, (dmean + np.sin(angle) * deccentricity) / (1 - eccentricity * np.cos(angle))
    order: 2

  - name: wrong-in-one-mode
    description: A mark can name a backend. The others must still pass.
    broken:
      forward: the rule leaves out the tangent of the eccentricity
    code: |
      @adcheck.frule(anomaly)
      def anomaly_forward(tangents, mean, eccentricity):
          angle = anomaly(mean, eccentricity)
          return angle, tangents[0] / (1 - eccentricity * np.cos(angle))

  - name: cotangent-ignored
    description: This rule would pass a check that seeds the output with ones. adcheck's cotangents are random.
    broken: the pullback returns the partial derivatives without multiplying them by the cotangent
    code: |
      @adcheck.rrule(anomaly)
      def anomaly_reverse(mean, eccentricity):
          angle = anomaly(mean, eccentricity)
          slope = 1 / (1 - eccentricity * np.cos(angle))
          return angle, lambda dangle: (slope, np.sum(slope * np.sin(angle)))
    function: anomaly

  - name: broadcast-not-undone
    description: A cotangent must have its argument's shape. adcheck never sums a wrong one into place.
    broken: the scalar eccentricity gets an array, because the pullback does not sum over the orbit
    code: |
      @adcheck.rrule(anomaly)
      def anomaly_reverse(mean, eccentricity):
          angle = anomaly(mean, eccentricity)

          def pullback(dangle):
              dmean = dangle / (1 - eccentricity * np.cos(angle))
              return dmean, dmean * np.sin(angle)
          return angle, pullback

  - name: cotangent-overwritten
    description: A pullback must leave its cotangent alone, because other operations may share it.
    broken: the pullback divides its cotangent in place
    code: |
      @adcheck.rrule(anomaly)
      def anomaly_reverse(mean, eccentricity):
          angle = anomaly(mean, eccentricity)

          def pullback(dangle):
              dangle /= 1 - eccentricity * np.cos(angle)
              return dangle, np.sum(dangle * np.sin(angle))
          return angle, pullback
