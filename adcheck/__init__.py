"""A gradient checker that needs no tuning, with its own differentiation engine."""

import adcheck_engine
from adcheck.api import check
from adcheck.asserting import assert_gradients
from adcheck.results import Check, Mismatch, Result
from adcheck_engine import *  # noqa: F403
from adcheck_engine.extend import register_caller as _register_caller

_register_caller("adcheck", "adcheck_reports", "adcheck_cli")

__all__ = ["Check", "Mismatch", "Result", "assert_gradients", "check"]
__all__ += adcheck_engine.__all__
