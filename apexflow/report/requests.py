"""What one request takes under a release."""

from apexflow.core.records import Release
from apexflow.core.spend import AMOUNTS, Spend, money_text
from apexflow.core.values import Value
from apexflow.store.duck import connect
from apexflow.store.evaluations import evaluation_rows
from apexflow.store.files import AlteredError
from apexflow.store.store import Store

LATEST = f"""
    SELECT profile, {", ".join(f"avg({name})" for name in AMOUNTS)}
    FROM (FROM runs WHERE score IS NOT NULL QUALIFY tick = max(tick) OVER (PARTITION BY profile))
    GROUP BY profile"""


class PerRequest(Value):
    """Means over a profile's runs, in the last tick that ran it. None is unknown."""

    input_tokens: float | None = None
    output_tokens: float | None = None
    money: float | None = None
    seconds: float | None = None

    def __str__(self) -> str:
        parts = []
        if self.input_tokens is not None and self.output_tokens is not None:
            parts.append(f"{self.input_tokens + self.output_tokens:,.0f} tokens")
        if self.money is not None:
            parts.append(f"a cost of {money_text(self.money)}")
        return ", ".join([*parts, *([] if self.seconds is None else [f"{self.seconds:.2f} s"])])


def per_request(store: Store) -> dict[str, PerRequest]:
    """By profile."""
    with connect() as connection:
        evaluation_rows(store, connection).create_view("runs")
        rows = connection.execute(LATEST).fetchall()
    return {profile: PerRequest(**dict(zip(AMOUNTS, means, strict=True))) for profile, *means in rows}


def adds_line(store: Store, release: Release) -> str:
    """Empty for the owner's texts alone, on the only model."""
    try:
        profile, base = (store.profile(each.profile) for each in (release, store.release(release.base or 0)))
    except AlteredError:  # It is named where the release's changes are shown.
        return ""
    if not ((model := profile.setup.model or release.model) or profile.added_tokens or base.added_tokens):
        return ""
    added, more = profile.added_tokens, profile.added_tokens - base.added_tokens
    line = (
        f"It adds at most about {added:,} tokens to each request"
        if added > 0
        else "It adds no tokens to a request"
    )
    if more and (base.added_tokens or more < 0):
        line += f" ({abs(more):,} {'more' if more > 0 else 'fewer'} than release {release.base})"
    return f"{line}, and runs on {model}." if model else f"{line}."


def spending(calls: int, spent: Spend | None) -> str:
    return str((spent or Spend()).model_copy(update={"calls": calls}))


def measured_line(measured: dict[str, PerRequest], release: Release, base: Release) -> str:
    """Empty where nothing was measured."""
    own, before = (str(measured.get(each.profile, "")) for each in (release, base))
    against = f" With release {base.number}: {before}." if before and base.profile != release.profile else ""
    return own and f"A run took on average: {own}.{against}"
