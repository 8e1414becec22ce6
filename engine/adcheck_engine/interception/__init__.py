"""The calls that NumPy does not dispatch, and the patches that bring them to the engine."""
