"""What may be released: the rings and the gate."""
