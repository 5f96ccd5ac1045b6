"""What the writer wrote with a run before it that has since become a validation or exam task.

It may have learned that run's answer without citing it. What is live stays: both sides of an exam have it.
"""

from apexflow.core.examples import Entry
from apexflow.core.profile import Profile
from apexflow.evaluation.holdout import Holdout
from apexflow.store.store import Store


def fit_for_exam(store: Store, holdout: Holdout, profile: Profile, live: str) -> Profile:
    """Without what quotes or cites a held-out task, or is not live and was written in sight of one."""
    profile = holdout.clean(profile, store.cited_traces(profile.learned()))
    is_live, shown = store.profile(live).entries(), store.shown.read()
    new = {key[1]: shown[key[1]] for key in profile.entries() if key not in is_live and key[1] in shown}
    traces = store.traces.fetch(sorted(set().union(*new.values()))) if new else []
    sealed = {trace.id for trace in traces if holdout.touches(trace)}
    return profile.keeping(
        lambda part: not (isinstance(part, Entry) and sealed.intersection(new.get(part.id, ())))
    )
