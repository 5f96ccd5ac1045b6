"""The table and the plot."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from apexflow.core.stats.pairs import gain_of, pair
from benchmarks.peers.trial import ABLATION, SYSTEMS, Trial

NAMES = {
    "start": "Starting prompt",
    "nearest": "Nearest neighbour",
    "working": "apexflow, working",
    "live": "apexflow, live",
    "dspy": "DSPy",
    "gepa": "GEPA",
    "paper": "The paper's method",
    "layers": "The paper's three layers",
    "no-model": "Only nearness by answer",
}
HEADER = "Set|System|Seeds|Test score|Our working profile's lead|Claimed gain|Changed|Calls|Minutes|Tokens|H"
Grouped = dict[str, dict[str, list[Trial]]]


def grouped(trials: Sequence[Trial]) -> Grouped:
    found: Grouped = {}
    for each in trials:
        found.setdefault(each.tasks, {}).setdefault(each.system, []).append(each)
    return found


def table(sets: Grouped) -> str:
    rows = [HEADER.split("|"), ["---"] * (HEADER.count("|") + 1)]
    for name, systems in sets.items():
        for system, trials in systems.items():
            rows.append(
                [
                    name,
                    _name(system),
                    str(len(trials)),
                    f"{fmean(_by_task(trials)):.2f}",
                    "" if system == "working" else _lead(systems.get("working"), trials),
                    ", ".join(f"{each.claim:+.0f}" for each in trials if each.claim is not None),
                    "; ".join(dict.fromkeys(each.change for each in trials)),
                    f"{fmean(each.calls for each in trials):.0f}",
                    f"{fmean(each.seconds for each in trials) / 60:.1f}",
                    f"{fmean(each.tokens for each in trials):.0f}",
                    ", ".join(f"{each.health:.2f}" for each in trials if each.health is not None),
                ]
            )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot(sets: Grouped, path: Path) -> None:
    """A line for each seed. The ablation is left to the table."""
    figure, legend = Figure(figsize=(max(3.6 * len(sets), 7), 4), layout="constrained"), {}
    panels = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for axes, (name, systems) in zip(panels, sets.items(), strict=True):
        end = max(each.calls for trials in systems.values() for each in trials)
        for each in (each for system, trials in systems.items() if system not in ABLATION for each in trials):
            scores = [fmean(point.scores) for point in each.points]
            (legend[_name(each.system)],) = axes.step(
                [*(point.calls for point in each.points), end],
                [*scores, scores[-1]],
                where="post",
                color=f"C{list(SYSTEMS).index(each.system)}",
                linestyle={"start": ":", "nearest": ":", "live": "--"}.get(each.system, "-"),
                linewidth=3 if each.system == "working" else 1.5,
            )
        axes.set(title=name, xlabel="Calls", ylim=(-0.03, 1))
    panels[0].set_ylabel("Test score")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90)


def _name(system: str) -> str:
    return NAMES.get(system, f"Only {system}")


def _by_task(trials: Sequence[Trial]) -> list[float]:
    return list(map(fmean, zip(*(each.points[-1].scores for each in trials), strict=True)))


def _lead(ours: Sequence[Trial] | None, theirs: Sequence[Trial]) -> str:
    if not ours:
        return ""
    gain = gain_of([pair([a], [b]) for a, b in zip(_by_task(theirs), _by_task(ours), strict=True)])
    return f"{gain.points:+.0f} ({gain.low:+.0f} to {gain.high:+.0f})"
