"""Errors that the user can act on. Any other exception is a bug of ours."""


class ApexflowError(Exception):
    """Its message says what happened, where, and what to do next."""


class InputError(ApexflowError, ValueError):
    """A file, a setting or an argument cannot be used."""


class OutageError(ApexflowError):
    """A model or the agent gave no answer. The same call may work later."""


class LimitReached(ApexflowError, TimeoutError):
    """The run has used its time or its money. As a TimeoutError, it is no missing result and no crash."""

    @classmethod
    def of(cls, limit: str) -> "LimitReached":
        return cls(f"The run reached {limit}. Nothing is lost: run the same command to go on.")
