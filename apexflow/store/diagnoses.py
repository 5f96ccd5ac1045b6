"""What the writer made of an attempt's runs. It may retell a user's words, so it is kept in the cache, which
`forget` empties, and not in the journal."""

from apexflow.core.records import Attempt
from apexflow.core.values import Value, digest
from apexflow.store.cache import Cache


class Diagnosis(Value):
    text: str


def note_diagnosis(cache: Cache, tick: int, slot: str, domain: str, text: str) -> None:
    cache.remember(_key(tick, slot, domain), Diagnosis, lambda: Diagnosis(text=text))


def diagnosis_of(cache: Cache, attempt: Attempt) -> str | None:
    found = cache.find(_key(attempt.tick, attempt.slot, attempt.domain), Diagnosis)
    return found[0].text if found else None


def _key(tick: int, slot: str, domain: str) -> str:
    return digest("diagnosis", tick, slot, domain)
