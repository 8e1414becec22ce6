"""Finite differences as a measurement: slopes with error bars, and which entries of a claim they refute.

Everything here works on flat float64 vectors, and knows nothing of structures or backends.
"""
