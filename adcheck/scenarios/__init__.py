"""Scenario files: `selection` finds them, `loading` reads them, and `running` turns each into a result."""
