"""The errors that a caller may catch."""

from apexflow.core.errors import ApexflowError, InputError, OutageError

__all__ = ["ApexflowError", "InputError", "OutageError"]
