"""A gradient checker that needs no tuning, with its own differentiation engine."""

import adcheck_engine
from adcheck.api import assert_gradients, check
from adcheck.results import Check, Mismatch, Result
from adcheck_engine import *  # noqa: F403

__all__ = ["Check", "Mismatch", "Result", "assert_gradients", "check"]
__all__ += adcheck_engine.__all__
