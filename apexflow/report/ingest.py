"""What an ingest read and stored."""

from apexflow.core.trace import Trace
from apexflow.core.values import clip, count
from apexflow.evaluation.drawing import Drawn
from apexflow.evaluation.scorers.step import LIMITS
from apexflow.evaluation.step_tasks import DrawnSteps
from apexflow.files.names import fold
from apexflow.ingest.forgetting import Forgotten
from apexflow.ingest.ingest import Ingested
from apexflow.report.page import Bullets, Heading, Page

PREVIEW_BYTES = 200
IDS_SHOWN = 10


def ingest_page(found: Ingested) -> Page:
    inbox = f"Took in {count(found.from_inbox, 'trace')} that production recorded."
    if not found.formats:
        return [f"{inbox} To read log files, give their paths."]
    page: Page = [
        f"Read {count(found.read, 'run')}, with {count(found.failures, 'failure')}: {found.added:,} "
        f"{'added' if found.preview is None else 'to add'}, {found.updated:,} "
        f"{'updated' if found.preview is None else 'to update'}, {found.already_held:,} already stored.",
        f"Format: {', '.join(found.formats)}. Columns: "
        + ", ".join(f"{column} ← {field}" for column, field in found.fields.items()),
        *_left_out(found),
        *([inbox] if found.from_inbox else []),
    ]
    used = {*map(fold, found.fields.get("outcome", "").split(", "))}
    if "outcome" not in found.fields:
        choice = f"NAME, from: {', '.join(found.scores)}" if found.scores else "FIELD"
        page.append(
            f"No outcome was found, so it is inferred. If the logs have one, add --map outcome={choice}."
        )
    elif unused := [name for name in found.scores if fold(name) not in used]:
        page.append(f"Scores that are not the outcome: {', '.join(unused)}. For one, add --map outcome=NAME.")
    if "messages" in found.fields and "id" not in found.fields:
        page.append(
            "The chats have no id, so one that is logged again with more turns is stored twice. "
            "If a field names each conversation, add --map id=FIELD."
        )
    if found.renamed:
        page.append(
            f"Gave {count(found.renamed, 'run')} an id of the form ID~KEY, since a run with other steps or "
            "another time has its own. If those are the same conversations, export each one whole, with the "
            "time at which it began. Until then, a later score reaches only the first."
        )
    if parts := found.unknown_parts:
        kinds = ", ".join(f"{kind} ({number:,})" for kind, number in [*parts.items()][:IDS_SHOWN])
        page.append(f"Kept {count(sum(parts.values()), 'part')} of an unknown type, as JSON: {kinds}.")
    if found.preview is not None:
        page += (block for trace in found.preview for block in _shown(trace))
        page.append("This is a preview: nothing was stored.")
    if found.refused:
        page += [
            Heading(f"Warning: {count(len(found.refused), 'file')} could not be read"),
            Bullets(found.refused[:IDS_SHOWN]),
        ]
    if found.set_aside:
        page += [
            Heading(f"Warning: {count(found.set_aside, 'row')} could not be read"),
            Bullets(found.problems),
        ]
        if found.preview is None:
            page.append('They were set aside. To see them all: apexflow sql "FROM set_aside"')
    return page


def _left_out(found: Ingested) -> list[str]:
    lines = [
        found.forgotten and f"Left out {count(found.forgotten, 'run')} that had been forgotten.",
        found.parts
        and f"Left out the steps of {count(found.parts, 'run')} of which a fuller trace is stored. "
        "If a trace's spans lie in several files, ingest those together.",
        found.not_runs and f"Left out {count(found.not_runs, 'trace')} in which no agent ran.",
        found.passed_over and f"Passed over, as not logs of runs: {', '.join(found.passed_over[:10])}",
    ]
    return [line for line in lines if isinstance(line, str)]


def _shown(trace: Trace) -> Page:
    columns = trace.model_dump(mode="json", exclude_defaults=True, exclude={"id", "input_hash", "steps_at"})
    lines = [f"{name}: {clip(str(value), PREVIEW_BYTES)}" for name, value in columns.items()]
    return [Heading(f"Trace {trace.id}"), Bullets(lines)]


def _some(ids: list[str]) -> Bullets:
    return Bullets([*ids[:IDS_SHOWN], *(["..."] if ids[IDS_SHOWN:] else [])])


def forgotten_page(gone: Forgotten) -> Page:
    what = f"{count(len(gone.traces), 'trace')} and {count(gone.set_aside, 'row')} set aside"
    page: Page = [
        f"This would forget {what}. Nothing was removed."
        if gone.preview
        else f"Forgot {what}, and emptied the caches. Ingesting the same logs again will leave them out.",
        _some(gone.traces),
    ]
    if gone.releases:
        names = ", ".join(f"release {each}{' (live)' if each == gone.live else ''}" for each in gone.releases)
        page.append(f"These drew on them, and may still quote them: {names}.")
    else:
        page.append("No release drew on them.")
    if gone.weights:
        page.append(
            f"These weights were trained on them, and may repeat them: {', '.join(gone.weights)}. "
            "The next `apexflow improve` goes on without them, and removes any that no release names."
        )
    if gone.live in gone.releases:
        page.append(
            "To take the live one out of use, run `apexflow rollback N` with a release that is not listed."
        )
    if gone.earlier:
        page += [
            f"A chosen chat goes on from {count(len(gone.earlier), 'other trace')}. If these are its earlier "
            "turns, forget them too. `--json` lists them all.",
            _some(gone.earlier),
        ]
    if gone.task_files:
        page.append(f"Tasks drawn from them are still in {', '.join(gone.task_files)}. Remove those by hand.")
    return page


def drawn_page(drawn: Drawn) -> Page:
    page: Page = [
        f"Wrote {count(drawn.tasks, 'task')} to {drawn.file}, {drawn.with_expected:,} with an expected "
        "answer. Read it, and correct what is wrong.",
        *drawn.notes,
    ]
    if not drawn.in_use:
        page.append(
            "Your own tasks were left alone. To use these, set "
            f'tasks = "{drawn.file}" under [domains.{drawn.domain}].'
        )
    if drawn.with_expected < drawn.tasks:
        page.append('Tasks with no `expected` need scorer = "judge". To leave them out, add --answered.')
        page.append(
            "If the agent holds conversations or calls tools, add --steps to make tasks of its turns."
        )
    return page


def steps_page(drawn: DrawnSteps) -> Page:
    table = f"[domains.{drawn.domain}]"
    lines = [
        f"Wrote {count(drawn.tasks, 'step')} of {count(drawn.conversations, 'conversation')} "
        f"to {drawn.file}: {drawn.calls:,} with tool calls, and {drawn.tasks - drawn.calls:,} in words. "
        f"They count as {count(drawn.groups, 'independent task')}. Read it, and remove what is wrong.",
        *drawn.notes,
        drawn.unscored
        and f"No outcome is recorded for {count(drawn.unscored, 'conversation')}, which may not have gone "
        "well. To leave such ones out, add --answered.",
        drawn.too_long
        and f"Left out {count(drawn.too_long, 'step')} too long for the agent's context. "
        "To have them, raise `context` under [model], remove the file, and draw again.",
        drawn.other_prompt
        and f"The system prompt was not this workspace's in {count(drawn.other_prompt, 'conversation')}. "
        "Steps are run under yours, and may need what theirs said. See `apexflow init --from-traces`.",
        f'Your own tasks were left alone. To use these, set tasks = "{drawn.file}" and scorer = "step" under '
        f"{table}, or under a new domain."
        if not drawn.in_use
        else f'The scorer under {table} is now "step".'
        if drawn.scorer == "step"
        else f'To score them, set scorer = "step" under {table}.',
        LIMITS,
    ]
    return [line for line in lines if isinstance(line, str)]
