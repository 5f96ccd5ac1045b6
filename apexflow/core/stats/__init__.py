"""What may be released: the checks and the gate."""
