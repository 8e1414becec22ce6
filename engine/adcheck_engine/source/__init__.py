"""`source` mode: a forward pass and an adjoint, generated from the function's own source."""

from .linearization import Linearization
from .listing import adjoint_listing

__all__ = ["Linearization", "adjoint_listing"]
