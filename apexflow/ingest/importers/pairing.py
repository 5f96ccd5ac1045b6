"""One agent's steps: the calls as its model made them, each paired with the result that a span gives."""

import json
from collections import defaultdict, deque
from collections.abc import Collection, Sequence

from apexflow.core.chat import ChatMessage, ToolCall
from apexflow.files.json_values import unpack
from apexflow.files.transcript import mapping

Key = tuple[str, ...]


class Pairing:
    """Takes what the spans tell in order of time."""

    def __init__(self, spanned: Collection[str]) -> None:
        """`spanned` names the tools that have spans of their own."""
        self.steps: list[ChatMessage] = []
        self._spanned = spanned
        self._seen: set[ChatMessage] = set()
        # These numbers are places in `steps`.
        self._waiting: dict[Key, deque[int]] = {}
        self._claimed: set[int] = set()
        self._results: dict[str, int | None] = {}
        """For the id of each call. None while it has no result."""
        self._unasked: set[Key] = set()
        """Calls that only a tool's span has told of. By the clock, the model's span may come after it."""
        self._last: ToolCall | None = None
        """The call of the span before, if that was a tool's."""

    def add_said(self, steps: Sequence[ChatMessage]) -> None:
        """A model's output. Its calls take the place of earlier ones to the same tool that never ran."""
        waiting: dict[Key, deque[int]] = defaultdict(deque)
        for step in steps:
            if not step.calls:
                self._add(step)
            elif told := self._unasked.intersection(keys := _keys(step.calls[0])):
                self._unasked -= told
            else:
                [made] = step.calls
                is_repeated = ("", made.id) in waiting
                for key in (*keys, (step.tool,)):
                    waiting[key].append(len(self.steps))
                self._add_call(made._replace(id="") if is_repeated else made)
        self._waiting |= waiting
        self._last = None

    def add_history(self, steps: Sequence[ChatMessage]) -> None:
        """What the first call to a model was given after the request, less what tools' spans have told."""
        told = {step.tool for step in self.steps if step.tool}
        if told:
            told.add("tool")
        for step in steps:
            if step.tool not in told:
                self._add(step)

    def add_given(self, steps: Sequence[ChatMessage]) -> None:
        """A model's input, for the results that no span has given."""
        results = [step for step in steps if step.role == "tool"]
        # Some servers use the same ids in every turn.
        latest = {step.call_id: step for step in results}
        for step in [step for step in results if self._is_news(step, latest[step.call_id] is step)]:
            self._add(step)

    def add_run(self, logged: ToolCall, reply: ChatMessage | None) -> None:
        """A tool's span. It is the source of the call only where no model's span has that."""
        if not (made := self._continued(logged, reply)):
            if not (made := self._claim(logged)):
                self._unasked.update(_keys(logged))
                is_retry = self._results.get(logged.id) is not None
                made = self._add_call(logged._replace(id="") if is_retry else logged)
            self._last = made._replace(written=logged.written)
        if reply and (at := self._results.get(made.id)) is not None:
            self.steps[at] = reply._replace(name=made.name, call_id=made.id)
        elif reply:
            self._add(reply._replace(name=made.name, call_id=made.id))

    def _continued(self, logged: ToolCall, reply: ChatMessage | None) -> ToolCall | None:
        """Some frameworks give the start and the end of one call a span each."""
        if not (last := self._last) or last.name != logged.name or logged.id not in ("", last.id):
            return None
        if self._results.get(last.id) is None:
            return last if logged.written in ("", last.written) else None
        return None if logged.written or reply else last

    def _claim(self, logged: ToolCall) -> ToolCall | None:
        """By id, else by name and arguments, else by name and order, unless their ids tell them apart."""
        for key in (*_keys(logged), (logged.name,)):
            while waiting := self._waiting.get(key):
                if waiting[0] not in self._claimed:
                    [made] = self.steps[waiting[0]].calls
                    if key == (logged.name,) and logged.id and ("", made.id) in self._waiting:
                        break
                    self._claimed.add(waiting.popleft())
                    return made
                waiting.popleft()
        return None

    def _is_news(self, step: ChatMessage, is_latest: bool) -> bool:
        if step.call_id in self._results:
            return is_latest and self._results[step.call_id] is None
        is_spanned = step.name in self._spanned or (step.name == "tool" and bool(self._spanned))
        return not is_spanned and step._replace(call_id="") not in self._seen

    def _add_call(self, made: ToolCall) -> ToolCall:
        if not made.id and made.name in self._spanned:
            made = made._replace(id=f"call-{len(self.steps)}")
        self._add(ChatMessage("assistant", calls=(made,)))
        return made

    def _add(self, step: ChatMessage) -> None:
        if step.calls and step.calls[0].id:
            self._results[step.calls[0].id] = None
        elif step.role == "tool":
            self._seen.add(step._replace(call_id=""))
            if step.call_id in self._results:
                self._results[step.call_id] = len(self.steps)
        self.steps.append(step)


def _keys(made: ToolCall) -> list[Key]:
    """Its id, and its arguments however they are spaced, ordered or wrapped by a decorator."""
    arguments = unpack(made.written or "{}")
    arguments = mapping(arguments).get("kwargs") or unpack(mapping(arguments).get("input_str")) or arguments
    return [*([("", made.id)] if made.id else []), (made.name, json.dumps(arguments, sort_keys=True))]
