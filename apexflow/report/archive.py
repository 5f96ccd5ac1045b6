"""The tables of releases and attempts, and the live graph as a drawing."""

import pandas as pd

from apexflow.core.slot import slot_name
from apexflow.core.topology import Topology
from apexflow.report.page import Code, Heading, Page, Table
from apexflow.report.views import QueryStore
from apexflow.store.store import Store

SHOWN = 100
GAIN = "format('{:+.0f} ({:+.0f} to {:+.0f})', gain, low, high)"


def releases_table(store: Store, most: int = SHOWN) -> pd.DataFrame:
    return QueryStore(store.workspace).sql(
        f"""SELECT number AS release, status, if(releases.live, 'live', '') AS live,
                coalesce(format('{{:.2f}}', measured), 'not measured') AS score,
                {GAIN} AS "gain in points", format('{{:.3f}}', score) AS H, rules, principles
            FROM releases JOIN health ON number = release ORDER BY number DESC LIMIT {most}"""
    )


def health_page(store: Store) -> Page:
    return [
        Heading("Health and measured score"),
        "The score is the mean on exam tasks. H counts rules, principles and parts of the graph, "
        "and says nothing of success.",
        Table(releases_table(store)),
    ]


def archive_page(store: Store) -> Page:
    attempts = QueryStore(store.workspace).sql(
        f"""SELECT tick, slot, domain, verdict, stamp AS status, {GAIN} AS "points on validation",
                cost AS calls, reason, array_to_string(changes, '; ') AS changes
            FROM attempts ORDER BY tick DESC, slot, domain LIMIT {SHOWN}"""
    )
    attempts["slot"] = attempts["slot"].map(slot_name)
    empty = "No change has been tried on tasks yet. `apexflow improve` does that."
    return [Heading("Archive: the latest attempts"), Table(attempts) if len(attempts) else empty]


def topology_page(number: int, graph: Topology) -> Page:
    steps = zip((("task",), *graph.stages), (*graph.stages, ("answer",)), strict=True)
    edges = [f"{source} --> {target}" for before, after in steps for source in before for target in after]
    edges += [f"{loop.source} -. failed .-> {loop.target}" for loop in graph.loops]
    drawing = "\n    ".join(["flowchart LR", "task([task])", "answer([answer])", *edges])
    return [Heading(f"Topology of release {number}"), str(graph), Code(drawing, "mermaid")]
