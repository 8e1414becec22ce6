"""The calls that NumPy does not dispatch, and the instrumented code that brings them to the engine."""
