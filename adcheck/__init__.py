"""A gradient checker that needs no tuning, with its own differentiation engine."""

from adcheck_engine import *  # noqa: F403
