"""The rules for SciPy. Nothing here is imported until the user has imported the part that it serves."""
