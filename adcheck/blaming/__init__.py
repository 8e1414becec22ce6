"""Finding the operation at fault in a failed check."""
