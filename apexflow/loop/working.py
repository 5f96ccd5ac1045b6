"""The working profile is never stored as such: it is the live one, with the held changes applied."""

from collections.abc import Sequence
from contextlib import suppress

from apexflow.core.changes import carry
from apexflow.core.profile import Profile
from apexflow.core.records import Adoption, Status
from apexflow.loop.run import Run
from apexflow.store.store import AlteredError

ADMITTED = {None: set(Status), "flagged": {Status.FLAGGED, Status.PASSED}, "passed": {Status.PASSED}}


def starting_values(held: Sequence[Adoption], min_exam: str | None) -> tuple[Adoption, ...]:
    return tuple(each for each in held if each.stamp in ADMITTED[min_exam] - {Status.DEMOTED})


def working_profile(run: Run, live: str, held: Sequence[Adoption]) -> Profile:
    profile = run.store.profile(live).with_value("prompt", run.prompt)
    for each in held:
        with suppress(AlteredError):  # It is left out here, and the chain ring reports it.
            profile = carry(
                each.slot, run.store.profile(each.parent), run.store.profile(each.candidate), profile
            )
    return run.holdout.clean(profile)
