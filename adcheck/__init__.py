"""A gradient checker that needs no tuning, with its own differentiation engine."""

from importlib import import_module as _import_module

import adcheck_engine
from adcheck.api import check
from adcheck.asserting import assert_gradients
from adcheck.results import Check, Mismatch, Result
from adcheck_engine import *  # noqa: F403
from adcheck_engine.extend import register_caller as _register_caller

_register_caller("adcheck", "adcheck_reports", "adcheck_cli")
# On first use, since it would double the time that importing adcheck takes.
Result.explainer = lambda: _import_module("adcheck.explaining.from_python")

__all__ = ["Check", "Mismatch", "Result", "assert_gradients", "check"]
__all__ += adcheck_engine.__all__
