"""Groups of runs that went the same way."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from apexflow.core.trace import Trace
from apexflow.store.inference import is_correction, is_error

Mode = tuple[Trace, ...]
"""Its traces, the most typical first."""

WORD = re.compile(r"[^\W\d_]{2,}")
READING = re.compile(
    r"(^|[_.-])(get|list|search|find|read|fetch|look|query|view|show|check|calculate|think|grep|glob)", re.I
)
STEP_BYTES = 130
TASK_WEIGHT = 0.5
"""How a run went says more of its mode than what it was asked."""


def group_modes(traces: Sequence[Trace], at_least: int, seed: int) -> list[Mode]:
    """K-means over TF-IDF, the mode with the most distinct inputs first.

    There are fewer than `at_least` modes only when fewer traces than that can be told apart.
    """
    if len(traces) < 2:
        return [tuple(traces)] * len(traces)
    # Numbers are left out: they tell single runs apart, not kinds of run.
    signs = [tuple(WORD.findall(symptoms(trace)[:2000].lower())) for trace in traces]
    tasks = [tuple(WORD.findall(trace.task[:500].lower())) for trace in traces]
    kinds = list(zip(signs, tasks, strict=True))
    count = max(at_least, round(math.sqrt(len(set(kinds)) / 2)))
    places = _cluster(signs, tasks, count, seed) if len(set(kinds)) > count else [(k, 0.0) for k in kinds]
    modes: defaultdict[object, list[Trace]] = defaultdict(list)
    for (label, _), trace in sorted(zip(places, traces, strict=True), key=lambda pair: pair[0][1]):
        modes[label].append(trace)
    return sorted(map(tuple, modes.values()), key=lambda mode: -len({trace.input_hash for trace in mode}))


def _cluster(
    signs: Sequence[Sequence[str]], tasks: Sequence[Sequence[str]], count: int, seed: int
) -> Sequence[tuple[object, float]]:
    """For each trace, its cluster and its distance from that cluster's centre."""
    # Imported here because they take a second or two, which most commands need not pay.
    from scipy.sparse import hstack
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import TfidfVectorizer

    tfidf = TfidfVectorizer(analyzer=lambda words: words or ["-"], sublinear_tf=True)
    vectors = hstack([tfidf.fit_transform(signs), TASK_WEIGHT * tfidf.fit_transform(tasks)]).tocsr()
    distances = KMeans(count, n_init=4, random_state=seed % 2**32).fit_transform(vectors)
    return [(int(row.argmin()), round(float(row.min()), 6)) for row in distances]


def symptoms(trace: Trace) -> str:
    """What tells one kind of run from another: errors, corrections and the tools that changed things."""
    signs = [step.line[:STEP_BYTES] for step in trace.steps if is_error(step) or is_correction(step)]
    return " ".join(
        dict.fromkeys([*signs, *changing_tools(trace), worded_lesson(trace), trace.expected or ""])
    ).strip()


def worded_lesson(trace: Trace) -> str:
    """A scorer's JSON is for the writer to read. Its keys and hashes tell no kind of run from another."""
    return "" if (lesson := trace.lesson or "").startswith('{"') else lesson


def changing_tools(trace: Trace) -> list[str]:
    """The tools that it called, less those whose names say that they only read."""
    return [tool for tool in _called(trace) if not READING.search(tool)]


def _called(trace: Trace) -> list[str]:
    return [*dict.fromkeys(step.tool for step in trace.steps if step.calls)]
