"""From "the gradient is wrong" to the line that is wrong, the evidence, and a small reproduction."""
