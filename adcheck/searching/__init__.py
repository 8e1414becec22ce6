"""The search for an input at which a derivative is wrong. `search.py` is the way in."""
