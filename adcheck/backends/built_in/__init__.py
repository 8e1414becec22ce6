"""adcheck's own engine, in its four modes."""
