"""Asking the writer for rules and principles."""
