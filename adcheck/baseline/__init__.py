"""Baselines: `file` stores what a suite gave, and `gate` judges a run against that."""
