"""A rule of the harness, or a principle."""

from apexflow.core.values import Value, digest, normalise


class Source(Value):
    """A trace that something was drawn from. The hash lets it be dropped if that input is sealed later."""

    trace: str
    input_hash: str


class Entry(Value):
    text: str
    cause: str = ""
    """For a rule: the failure pattern and its root cause. It is shown to the owner, not to the agent."""
    sources: tuple[Source, ...] = ()

    @property
    def id(self) -> str:
        return digest(normalise(self.text))[:8]
