"""One count of calls and tokens for every system, and what a system hands in."""

from collections.abc import Callable
from dataclasses import dataclass

from apexflow.core.errors import LimitReached, OutageError
from apexflow.core.model import ChatRequest, Model, NoAnswer, Reply, Usage, Wrapper, usage_of
from apexflow.core.task import Task
from apexflow.store.cache import Cache

TOKENS_FOR_A_CALL = 1500
"""A budget's tokens are its calls times this."""
BROKEN_TEXT = "Failed to parse input"
"""llama.cpp's server fails with this where the model wrote half of a character. That is a wrong answer."""


class OutOfBudget(LimitReached):
    """The loop takes this for neither a missing result nor a check's crash."""


class Budget:
    """A system pays once for each distinct request. Replies are kept, so a broken run can be replayed."""

    def __init__(self, agent: Model, writer: Model, cache: Cache, calls: int) -> None:
        self.agent, self.writer, self.cache = _Counted(agent, self), _Counted(writer, self), cache
        self.paid: dict[str, Usage] = {}
        self.is_strict = False
        """Whether a call past the budget is refused. A peer may finish the round that it has begun."""
        self._granted = calls
        self.renew()

    def renew(self) -> None:
        """Grants a whole budget again."""
        self._most_calls = self.calls + self._granted
        self._most_tokens = self.tokens + self._granted * TOKENS_FOR_A_CALL

    @property
    def calls(self) -> int:
        return len(self.paid)

    @property
    def tokens(self) -> int:
        return sum(usage.input_tokens + usage.output_tokens for usage in self.paid.values())

    @property
    def is_spent(self) -> bool:
        return self.calls >= self._most_calls or self.tokens >= self._most_tokens


class _Counted(Wrapper):
    def __init__(self, model: Model, budget: Budget) -> None:
        super().__init__(model)
        self.budget = budget

    def answer(self, request: ChatRequest) -> Reply:
        def send() -> Reply:
            try:
                return self.model.answer(request)
            except NoAnswer as error:
                return Reply(text="", usage=usage_of(error))
            except OutageError as error:
                if BROKEN_TEXT not in str(error):
                    raise
                return Reply(text="", usage=usage_of(error))

        budget, key = self.budget, request.key(self)
        if budget.is_strict and budget.is_spent and key not in budget.paid:
            raise OutOfBudget("The budget is spent.")
        reply = budget.cache.remember(key, Reply, send)
        budget.paid[key] = reply.usage
        return reply


Answer = Callable[[Task, Model], str]


@dataclass(frozen=True)
class Guess:
    """What a system holds when its budget is spent."""

    answer: Answer
    change: str = "none"
    claim: float | None = None
    """The points by which the system's own figures put it above its start. None if it claims nothing."""
