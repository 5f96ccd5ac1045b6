"""How often has the nearest example the right answer? No chat model runs, and no test row is read.

APEXFLOW_SHARED=... python -m benchmarks.peers.nearest
"""

import random
import sys
from statistics import fmean

from apexflow.models.embedder import embed
from apexflow.slots.examples.choosing import gather, retrievals
from benchmarks.intervals import with_interval
from benchmarks.peers.sets import EMBEDDER, load

MOST_ROWS = 500


def main() -> None:
    print("| Set | Rows | Examples | By words | By meaning |\n|---|---|---|---|---|")
    for name in ("clinc", "house-rules", "metatool"):
        tasks = load(name, 0)
        given = {task.text for task in tasks.known()}
        spare = [row for row in tasks.source.rows if row["input"] not in given]
        rows = random.Random(1).sample(spare, min(MOST_ROWS, len(spare)))
        for split in (tasks, tasks.resplit()):
            pool, cells = gather(split.domain.train, [], None, sys.maxsize), []
            for embedder in ("", EMBEDDER):
                examples = retrievals(pool, sys.maxsize, by_answer=True, embedder=embedder)[0]
                score = fmean(
                    examples.choose(row["input"], embed)[-1].output == row["expected"] for row in rows
                )
                cells.append(with_interval(score, len(rows)))
            print(f"| {name} | {len(rows)} | {len(pool)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
