"""A guess at the outcome of a run that has none recorded. docs/benchmarks/traces.md says how good it is."""

import re
from collections import Counter

from apexflow.core.chat import NOTE, ChatMessage
from apexflow.core.trace import Trace

STEP_START = 130
"""An error announces itself. Further into a result, the word is only part of what a tool has read."""
RETRIES = 3
PARTIES = ("user", "assistant")

ERROR = re.compile(
    r"error\b|\b(exception|traceback|failed|denied|invalid|not found|timed out|no such file)\b", re.I
)
NO_ERROR = re.compile(r"""\b(no|without|0) (error|fail)\w*|error["']?: ?(null|none|false|""|0\b)""", re.I)
CORRECTION = re.compile(
    r"user: (no[,.!]? (that|it|not|you)\b|\[request interrupted|.{0,200}\b(wrong|incorrect|mistake|i meant"
    r"|i said|not what|that's not|you didn't|try again|(still|doesn't|didn't|does not|did not) (work|fail)))",
    re.I,
)
REGRET = re.compile(r"error|\bfail|\bwrong|\bmistake|\bincorrect|\bshould have|\btraceback|\btimed out", re.I)
GIVING_UP = re.compile(
    r"\W*(\w*error|\w*exception|traceback)\b|.{0,80}\bI(?: was|'m| am) (unable|not able) to", re.I
)
NO_SIGN = "no sign of failure"


def infer(trace: Trace) -> tuple[float | None, str | None]:
    """The outcome and the reason for it. Neither, if an outcome is recorded or there is nothing to go by."""
    if trace.outcome is not None or not (trace.actions or trace.output or trace.lesson):
        return None, None
    if trace.expected and trace.output:
        is_right = trace.expected.strip().lower() in trace.output.lower()
        return (1.0, "the output has the expected answer") if is_right else (0.0, "not the expected answer")
    sign = _sign_of_failure(trace)
    return (0.0, sign) if sign else (1.0, NO_SIGN)


def is_error(step: ChatMessage) -> bool:
    if step.role in PARTIES or not ERROR.search(start := step.line[:STEP_START]):
        return False
    return bool(ERROR.search(NO_ERROR.sub("", start)))


def is_correction(step: ChatMessage) -> bool:
    return step.role in ("user", NOTE) and bool(CORRECTION.match(step.line))


def _sign_of_failure(trace: Trace) -> str | None:
    if trace.lesson:
        return "the lesson names a failure" if REGRET.search(NO_ERROR.sub("", trace.lesson)) else None
    steps = trace.steps
    if any(map(is_correction, steps)):
        return "the user corrected the agent"
    errors = [is_error(step) for step in steps if step.role not in PARTIES]
    if errors and errors[-1]:
        return "the last step was an error"
    if sum(errors) >= RETRIES:
        return "repeated errors"
    if max(Counter(step.line for step in steps if step.calls).values(), default=0) >= RETRIES:
        return "the same call was retried"
    return "the output reports a failure" if GIVING_UP.match(trace.output or "") else None
