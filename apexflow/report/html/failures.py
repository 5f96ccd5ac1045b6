"""The training tasks that the live release gets wrong, from runs that were already made."""

from statistics import median_low

from apexflow.core.errors import InputError
from apexflow.core.settings import Settings
from apexflow.core.values import normalise
from apexflow.evaluation.evaluator import Evaluation
from apexflow.evaluation.result import Result
from apexflow.evaluation.run_traces import as_trace
from apexflow.releases.baseline import release_profile
from apexflow.report.failures import Runs, kept_runs
from apexflow.report.html.releases import TrainingRuns
from apexflow.report.html.sealed import Sealed
from apexflow.report.views import query_rows
from apexflow.slots.failures.mistakes import Mistakes, mistakes
from apexflow.store.store import Store

FEEDBACK = """SELECT domain, task_id, coalesce(output, '') AS output, max(lesson) AS lesson
    FROM traces WHERE source = 'self' AND outcome < 1 GROUP BY ALL"""


def live_mistakes(store: Store, settings: Settings, sealed: Sealed, ticks: TrainingRuns) -> Mistakes | None:
    """Those of `apexflow failures`, and for other tasks those that ticks happened to make."""
    try:
        number, profile = release_profile(store, "live")
    except InputError:  # There is neither a release nor a prompt.
        return None
    train, runs = list(sealed.train.values()), Runs()
    if made := ticks.of(settings.agent_name, profile.id):
        feedback = {tuple(row.values())[:3]: row["lesson"] for row in query_rows(store, FEEDBACK).to_pylist()}
        for key, each in made.items():
            task, (score, output) = sealed.train[key], median_low(each)
            result = Result(output=output, feedback=feedback.get((*key, output)))
            # A label may have been corrected since.
            is_right = score == 1 or normalise(output) in map(normalise, task.answers)
            runs[task] = None if is_right else as_trace(Evaluation(profile.id, task, 0, score, result))
    runs |= kept_runs(store, settings, profile, train)
    return mistakes(store, number, runs, train, sealed.holdout) if runs else None
