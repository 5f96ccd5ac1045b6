"""A task as a hurried or wordy person would put it. No model rewords it, so the answer stays the same."""

import random
import re

from apexflow.core.task import Task

OPENINGS = ("Hello, quick question: ", "Sorry to bother you. ", "hey - ", "One more thing: ")
CLOSINGS = (" Thanks in advance!", " ...any ideas?", "\n\nSent from my phone", " thx")


def noisy(task: Task, seed: int) -> Task | None:
    """None for fields or a chat, whose parts may not all be prose."""
    if not isinstance(task.input, str):
        return None
    draw = random.Random(f"{seed} {task.hash}")
    text = draw.choice((_typo, _shout, lambda text, draw: text))(task.input, draw)
    text = draw.choice(OPENINGS) + text if draw.random() < 0.5 else text + draw.choice(CLOSINGS)
    return Task(id=task.id, input=text, expected=task.expected, group=task.group, domain=task.domain)


def _typo(text: str, draw: random.Random) -> str:
    if not (words := list(re.finditer(r"\b[a-z]{6,}\b", text))):
        return text
    word = draw.choice(words)
    at = draw.randrange(word.start() + 1, word.end() - 2)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


def _shout(text: str, draw: random.Random) -> str:
    return draw.choice((text.upper(), text.lower()))
