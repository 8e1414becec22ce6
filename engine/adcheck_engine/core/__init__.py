"""Traced values, the tape, the kinds of rule, and the two sweeps."""
