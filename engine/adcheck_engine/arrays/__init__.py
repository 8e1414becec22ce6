"""What makes a traced value behave as an array: its operators, its methods and NumPy's dispatch."""
