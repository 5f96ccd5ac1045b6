"""Production as the exam: a staged release takes a share of the traffic, and all of it only on a proof."""

from datetime import UTC, datetime, timedelta

from apexflow.core.errors import InputError
from apexflow.core.profile import added_marks
from apexflow.core.progress import say
from apexflow.core.proof import SINCE_FORMAT, Proof
from apexflow.core.records import MUST_PASS, Cause, Move, Release, Status
from apexflow.core.settings import Settings, read_settings
from apexflow.core.settings.loop import ProductionSettings
from apexflow.core.state import Events, State
from apexflow.core.stats.exam import look_level
from apexflow.core.stats.proof import Contest, Finding, keys_for
from apexflow.releases import moves, watching, weights
from apexflow.releases.history import History, histories
from apexflow.store.store import Store
from apexflow.store.trials import Counted, is_keyless, read_counted, visits, write_counted

NO_KEYS = "most runs have no key and count by their input, so one user may count many times"


def review_production(store: Store, settings: Settings) -> None:
    """Judges the trial that is running, of either kind, and begins the next."""
    serving = store.state().serving
    watching.review(store, settings.production)
    if store.state().open_proof:
        _review(store, settings.production)
    try_staged(store, settings)
    if store.state().serving != serving:
        weights.restore(store)


def approve(store: Store, which: int | str, production: ProductionSettings) -> Move:
    """With `prove`, a staged release is first approved for its trial. Once more gives it all."""
    release = _latest_for_approval(store) if str(which).lower() == "latest" else store.release(which)
    if not (production.prove and _is_untried(histories(store)[release.number])):
        return moves.approve(store, release.number, production.share)
    newest = store.state().baseline or release
    if store.profile(release.profile).own != store.profile(newest.profile).own:
        raise InputError(
            f"Release {release.number} was staged before your last edit, and a pass of its trial would "
            "undo that edit. Run `apexflow improve` or `apexflow cycle` again, and approve what that stages."
        )
    with store.writing() as state:
        serving = _begin(store, state, release, production).serving
    moves.warn_if_forgotten(store, release)
    assert serving
    return serving


def _latest_for_approval(store: Store) -> Release:
    """With `auto_release` off, a script may approve after every run. That must ship nothing unproved."""
    latest = store.release("latest")
    if not latest.is_staged_by_tick or read_settings(store.workspace).loop.auto_release:
        return latest
    say(f"Release {latest.number} is not proved, so it goes live only by `apexflow approve {latest.number}`.")
    live = store.release("live")
    return next((each for each in store.releases()[: live.number : -1] if not each.is_staged_by_tick), live)


def try_staged(store: Store, settings: Settings) -> None:
    """Begins the trial of the latest staged release, if the settings let it go out by itself."""
    if not (settings.production.prove and settings.loop.auto_release and store.state().live):
        return
    with store.writing() as state:
        if not (release := _candidate(store, state)):
            return
        if state.serving and state.serving.trial:
            say(f"Release {release.number} waits for the trial of release {state.serving.release} to end.")
            return
        try:
            _check_may_go_alone(store, state, release, settings)
            _begin(store, state, release, settings.production)
        except InputError as error:
            say(f"Release {release.number} is not tried in production. {error}")


def _is_untried(each: History) -> bool:
    return each.release.is_staged and not each.moves and not each.proof


def _candidate(store: Store, state: State) -> Release | None:
    """It was staged on what is live now, and its profile has had no trial against that."""
    assert state.live
    all_of, live = histories(store), state.live.profile
    staged = [each for each in all_of if each.release.is_staged]
    if not staged or not _is_untried(staged[-1]):
        return None
    release = staged[-1].release
    tried = {e.proof.profile for e in staged if e.proof and all_of[e.proof.against].release.profile == live}
    is_on_live = all_of[release.base or 0].release.profile == live
    return release if is_on_live and release.profile not in {live, *tried} else None


def _check_may_go_alone(store: Store, state: State, release: Release, settings: Settings) -> None:
    assert state.live
    live = store.profile(state.live.profile)
    profile = store.profile(release.profile)
    has_must_pass = any(domain.must_pass for domain in settings.domain_settings.values())
    if {release.profile, *added_marks(live, profile)} & set(state.barred):
        why = "It holds something that was rolled back"
    elif store.holds_forgotten(release.profile):
        why = "It has weights or examples from a trace that has been forgotten"
    elif profile.own != live.own:
        why = "It holds an edit of yours that is not live"
    elif has_must_pass and not any(MUST_PASS in check.reason for check in release.checks):
        why = "It has not been run on the `must_pass` tasks"
    else:
        return
    raise InputError(f"{why}. `apexflow approve {release.number}` begins its trial all the same.")


def _begin(store: Store, state: State, release: Release, production: ProductionSettings) -> State:
    """Only inside `writing`."""
    assert state.live
    store.need_format(SINCE_FORMAT, production.format, "`prove`")
    if state.live.trial:
        raise InputError(
            f"Release {state.live.release} is still on trial. Wait for that to end, or end it with "
            f"`apexflow approve {state.live.release}` or `apexflow rollback`."
        )
    moves.check_text(store, release, "take any traffic")
    after = store.commit(Events(proof=(proof := next_proof(state, release, production))), SINCE_FORMAT)
    say(on_trial(store, proof))
    return after


def next_proof(state: State, release: Release, production: ProductionSettings) -> Proof:
    assert state.live
    return Proof(
        release=release.number,
        profile=release.profile,
        against=state.live.release,
        moves=state.moves,
        began=datetime.now(UTC),
        share=production.share,
        keys=keys_for(production.traces, production.share),
        level=look_level(len(state.proofs) + 1, state.spent),
    )


def on_trial(store: Store, proof: Proof) -> str:
    counted = read_counted(store, proof)
    waiting = len(counted.worse.keys() - counted.better.keys())
    held_up = (
        f" {waiting:,} more wait for the outcomes of earlier runs, up to `wait_hours`." if waiting else ""
    )
    keyless = ""
    if counted.worse and is_keyless(store, proof):
        keyless = f" Warning: {NO_KEYS}. Give `render` a `key`, or ingest with `--map group=user_id`."
    return (
        f"Release {proof.release} has {proof.share:.0%} of the traffic, and takes all of it if it is proved "
        f"better than release {proof.against}. {len(counted.better):,} of at most {proof.keys:,} keys "
        f"are counted.{held_up}{keyless}"
    )


def _review(store: Store, production: ProductionSettings) -> None:
    with store.writing() as state:
        if not (proof := state.open_proof) or not (finding := _judge(store, proof, production)):
            return
        ended = proof.ending(finding.status, finding.reason)
        release = store.release(proof.release)
        events = Events(proof=ended)
        if finding.status is Status.DEMOTED:
            events = moves.withdrawing(store, ended)
        elif finding.status is Status.PASSED:
            move = moves.go_live(state, release, Cause.PROMOTED, 1)
            events = Events(
                proof=ended,
                move=move.model_copy(update={"reason": finding.reason}),
                statuses=tuple(each.given(Status.PASSED, finding.reason) for each in release.adoptions),
                adoptions=moves.not_in(release, state),
            )
        store.commit(events)
    say(how_it_ended(ended))


def how_it_ended(proof: Proof) -> str:
    winner = proof.release if proof.status is Status.PASSED else proof.against
    return (
        f"The trial of release {proof.release} against release {proof.against} in production is over: "
        f"{proof.reason}. Release {winner} took all of the traffic."
    )


def _judge(store: Store, proof: Proof, production: ProductionSettings) -> Finding | None:
    if not production.prove:
        return Finding(Status.FLAGGED, "`prove` was turned off")
    now, before = datetime.now(UTC), read_counted(store, proof)
    overdue = now.timestamp() - 3600 * production.wait_hours
    contest = Contest(proof.level, proof.keys, proof.share, before.better, before.worse)
    finding = contest.review(visits(store, proof, overdue, before), overdue)
    if finding:  # Nothing is written, so a review that is cut off here comes to the same end again.
        return (
            Finding(finding.status, f"{finding.reason}, but {NO_KEYS}")
            if is_keyless(store, proof)
            else finding
        )
    write_counted(store, proof, Counted(better=contest.better.outcomes, worse=contest.worse.outcomes))
    if (now - proof.began) / timedelta(days=1) > production.max_days:
        return Finding(Status.FLAGGED, f"no gain was proved within `max_days` ({contest.better})")
    return None
