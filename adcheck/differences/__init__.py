"""Finite differences as a measurement: slopes with error bars.

Everything here works on flat float64 vectors, and knows nothing of claims, structures or backends.
"""
