"""How the steps of a tick or a cycle are taken. Their order is written once, against this class."""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

Given = ParamSpec("Given")
Returned = TypeVar("Returned")


class Steps:
    """One after another, in this process. The flows use a subclass that makes each a Prefect task."""

    @property
    def remembers(self) -> bool:
        """Whether it holds the results of the steps that this run has taken before."""
        return False

    def run(
        self, label: str, step: Callable[Given, Returned], /, *given: Given.args, **named: Given.kwargs
    ) -> Returned:
        return step(*given, **named)

    def run_each(self, step: Callable[..., Returned], jobs: Mapping[str, tuple[Any, ...]]) -> list[Returned]:
        """Steps that may run side by side. `jobs` holds the arguments of each, by its label."""
        return [self.run(label, step, *given) for label, given in jobs.items()]

    def publish(self, news: object) -> None:
        """Is told how each tick, cycle and policy round has ended."""
