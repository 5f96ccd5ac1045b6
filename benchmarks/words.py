"""What words alone can teach, with real models and the examples slot off.

    APEXFLOW_SHARED=... python -m benchmarks.words FOLDER SET [--seed N] [--serve NAME] [--ceiling]

`--ceiling` runs no loop: it scores the prompt that holds the true mapping. Test rows are scored once, after
the loop has ended.
"""

import argparse
import json
import random
import time
from pathlib import Path

import tomlkit

from apexflow import Store, self_improve
from apexflow.core.profile import describe
from apexflow.core.stats.pairs import gain_of, pair
from apexflow.releases.measure import measure
from benchmarks.llama_cpp import PORT, served
from benchmarks.public_tasks import (
    ROUTE,
    TEAM_OF,
    TEAMS,
    drawn_for_words,
    house_rules,
    tool_choice,
    tool_choice_prompt,
)

TOPICS = {
    "expiration_date": "When a card expires",
    "damaged_card": "A damaged card",
    "rewards_balance": "How many reward points there are",
    "credit_score": "What the credit score is",
    "redeem_rewards": "Redeeming reward points",
    "new_card": "Applying for a new card",
    "application_status": "The status of an application",
    "credit_limit": "What the credit limit is",
    "credit_limit_change": "Changing the credit limit",
    "improve_credit_score": "Improving the credit score",
    "apr": "The interest rate or APR",
    "report_lost_card": "A lost or stolen card",
}
LOOP = """
[domains.main]
tasks = "tasks.jsonl"

[rings]
sample = 10

[loop]
slots = ["{slot}"]
budget = 300
ticks = 1
seed = {seed}
"""


def with_mapping(mapping: dict[str, str]) -> str:
    return ROUTE + "".join(f"- {TOPICS[intent]}: {mapping[intent]}\n" for intent in sorted(TOPICS))


def with_mistakes(seed: int) -> str:
    draw = random.Random(seed)
    wrong = {
        each: draw.choice(sorted(TEAMS.keys() - {TEAM_OF[each]})) for each in draw.sample(sorted(TEAM_OF), 3)
    }
    print("The mistakes:", wrong)
    return with_mapping(TEAM_OF | wrong)


SETS = {
    "house-rules": lambda seed: (ROUTE, "rules", *house_rules()),
    "wrong-prompt": lambda seed: (with_mistakes(seed), "edits", *house_rules()),
    "tool-choice": lambda seed: (tool_choice_prompt(), "rules", *tool_choice()),
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--serve", default="HuggingFaceTB/SmolLM3-3B", help="the writer and the agent")
    parser.add_argument("--port", type=int, default=PORT)
    parser.add_argument("--model", type=Path, help="or else a file with [model], and any [agent] table")
    parser.add_argument("--ticks", type=int, default=2, help="the most; it stops at the first release")
    parser.add_argument("--ceiling", action="store_true")
    given = parser.parse_args()
    if given.model:
        return run(given, given.model.read_text())
    with served(given.serve, 4096, given.port) as model:
        agent = {"max_tokens": 8, "model": model | {"extra": {"stop": ["\n\n"]}}}
        return run(given, tomlkit.dumps({"model": model, "agent": agent}))


def run(given: argparse.Namespace, models: str) -> None:
    prompt, slot, rows, tests = SETS[given.set](given.seed)
    store, began = Store(given.folder), time.time()
    rows, tests = drawn_for_words(rows, tests, given.seed)
    files = {
        "prompt.md": with_mapping(TEAM_OF) if given.ceiling else prompt,
        "apexflow.toml": models + LOOP.format(slot=slot, seed=given.seed),
        "tasks.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        "tests.jsonl": "".join(json.dumps(row) + "\n" for row in (rows[:36] if given.ceiling else tests)),
    }
    given.folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (given.folder / name).write_text(text)
    if given.ceiling:
        print(f"With the true mapping: {measure(store, given.folder / 'tests.jsonl')[0]}")
        return
    while store.state().ticks < given.ticks and not any(tick.release for tick in store.ticks()):
        for tick in self_improve(store).ticks:
            print(
                f"Tick {tick.number}: {tick.cost} calls",
                *(f"{a.reason}, {a.gain}" for a in tick.attempts),
                sep="; ",
            )
            print(
                *(change for a in tick.attempts for change in a.changes),
                *(c.reason for c in tick.checks[:1]),
                sep="\n",
                flush=True,
            )
    print(f"The loop took {(time.time() - began) / 60:.1f} minutes.")
    if release := store.release("live").number:
        print(*describe(*(store.profile(store.release(n).profile) for n in (0, release))), sep="\n")
        before, after = (measure(store, given.folder / "tests.jsonl", n)[1] for n in (0, release))
        gain = gain_of([pair([old.score], [new.score]) for old, new in zip(before, after, strict=True)])
        print(f"On test rows: {gain.before:.2f} to {gain.after:.2f}, {gain}.")


if __name__ == "__main__":
    main()
