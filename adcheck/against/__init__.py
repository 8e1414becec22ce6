"""`against`: a kernel beside a plain implementation, with an allowance for rounding that is measured."""
