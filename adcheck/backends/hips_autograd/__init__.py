"""The `autograd` package."""
