"""Asking the writer: what it is shown, what it answers, and what is kept out of its changes."""
