"""The tasks that several benchmarks make of public data, which is read from the folder APEXFLOW_SHARED."""

import json
import os
import random
from pathlib import Path
from typing import Any

Row = dict[str, Any]
TEAMS = {
    "Atlas": ("expiration_date", "damaged_card", "rewards_balance"),
    "Birch": ("credit_score", "redeem_rewards", "new_card"),
    "Cedar": ("application_status", "credit_limit", "credit_limit_change"),
    "Delta": ("improve_credit_score", "apr", "report_lost_card"),
}
TEAM_OF = {intent: team for team, intents in TEAMS.items() for intent in intents}
ROUTE = f"Route the customer's message to one of our teams: {', '.join(TEAMS)}. Reply with its name only.\n"


def data() -> Path:
    return Path(os.environ["APEXFLOW_SHARED"]) / "data" / "tasks"


def rows_of(name: str) -> list[Row]:
    return [json.loads(line) for line in (data() / name).read_text().splitlines()]


def clinc(domain: str) -> tuple[list[Row], list[Row]]:
    """The rows to learn from, and CLINC150's own test rows."""
    rows = rows_of(f"clinc150/{domain}.jsonl")
    tests = [row for row in rows if row["id"].startswith("test-")]
    return [row for row in rows if not row["id"].startswith("test-")], tests


def house_rules() -> tuple[list[Row], list[Row]]:
    rows, tests = (
        [row | {"expected": TEAM_OF[row["expected"]]} for row in part if row["expected"] in TEAM_OF]
        for part in clinc("credit_cards")
    )
    return rows, tests


def tool_choice() -> tuple[list[Row], list[Row]]:
    rows = list({row["input"].lower(): row for row in rows_of("metatool/queries.jsonl")}.values())
    return rows[::2], rows[1::2]


def tool_choice_prompt() -> str:
    tools = json.loads((data() / "metatool" / "tools.json").read_text())
    lines = "".join(f"- {name}: {about}\n" for name, about in tools.items())
    return f"Choose the tool for the user's request. Reply with its name only.\n{lines}"


def drawn_for_words(rows: list[Row], tests: list[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """The tasks and test rows of one run of benchmarks.words."""
    draw = random.Random(seed)
    return draw.sample(rows, 240), draw.sample(tests, 60)
