"""Which late scores were read before. To apply one again could undo a later one."""

from collections.abc import Mapping

from apexflow.core.trace import LateScore, key_of
from apexflow.files.rows import rotation, unrotated


class ScoresRead:
    """A place is a line of a log, for one trace. The log's rotations share it, each with its own score.

    So beside the last score at each place, it holds every score seen there, with its file's date. The live
    log has no date, and nor has a numbered rotation, whose number changes.
    """

    def __init__(self, before: Mapping[int, int]) -> None:
        self.before = before
        self.now: dict[int, int] = {}

    @property
    def has_grown(self) -> bool:
        return bool(self.now.keys() - self.before.keys())

    def take(self, trace_id: str, score: LateScore, where: str) -> bool:
        """Notes the score as read, and says whether it is new."""
        file, comma, line = where.partition(", ")
        log, (date, _) = unrotated(file), rotation(file)
        place, value = key_of(log + comma + line, trace_id), key_of(*score)
        seen = key_of(place, value, date)
        seen_undated = key_of(place, value, "")
        if file != log and self.before.get(seen) == value:
            return False
        self.now[seen] = value
        if date and self._held(seen_undated) == value:
            self.now[seen_undated] = 0  # It was read before its log got this date, and stands for no other.
            return False
        is_new = self._held(place) != value
        self.now[place] = value
        return is_new

    def _held(self, key: int) -> int | None:
        return self.now.get(key, self.before.get(key))
