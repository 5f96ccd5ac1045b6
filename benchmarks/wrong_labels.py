"""A simulation on CLINC150's files: which labels `apexflow failures` doubts, with wrong ones planted.

The agent is right four times in five. Otherwise it gives the label of the nearest task that has another.
"""

import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from apexflow.core.similarity import Index, highest
from apexflow.core.task import Task
from apexflow.slots.failures.labels import Labels
from benchmarks.intervals import with_interval

TRAINING, PLANTED, RIGHT = 300, 0.05, 0.8


def simulate(path: Path, seed: int) -> Iterator[tuple[bool, bool]]:
    draw = random.Random(seed)
    true = [Task.model_validate_json(line) for line in draw.sample(path.read_text().splitlines(), TRAINING)]
    names, index = sorted({task.expected for task in true}), Index([task.text for task in true])
    given = [
        task.model_copy(update={"expected": draw.choice([each for each in names if each != task.expected])})
        if draw.random() < PLANTED
        else task
        for task in true
    ]
    labels = Labels(given)
    for task, labelled in zip(true, given, strict=True):
        near = (true[at].expected for at in highest(index.similarities(task.text), TRAINING))
        said = (
            task.expected if draw.random() < RIGHT else next(each for each in near if each != task.expected)
        )
        if labelled is not task or said != task.expected:
            yield labelled is not task, bool(labels.doubt(labelled, said))


if __name__ == "__main__":
    found = Counter(each for path in sys.argv[1:] for seed in range(3) for each in simulate(Path(path), seed))
    for planted, kind in ((True, "wrong labels"), (False, "failed tasks with a right label")):
        doubted, whole = found[planted, True], found[planted, True] + found[planted, False]
        print(f"Pointed out: {doubted} of {whole} {kind}, {with_interval(doubted / whole, whole, '.1%')}")
