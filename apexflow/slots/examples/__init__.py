"""L2: examples, which the agent sees as earlier turns of the chat."""

from collections.abc import Callable
from dataclasses import replace

from apexflow.core.evidence import Evidence, Method
from apexflow.core.examples import Example, Examples, Learned
from apexflow.core.render import Setup
from apexflow.core.slot import Slot, merge_items
from apexflow.core.texts import Texts
from apexflow.models.embedder import pinned

NO_EXAMPLES = (
    "No training task or trace can be an example: that takes a known answer and one short turn of text, "
    "which says all without an image, a file or variables. With `tools`, a call is no example."
)


class ExamplesSlot(Slot[Examples]):
    name, place, kind, default = "examples", 30, Examples, Examples()
    teaches = True

    def apply(self, value: Examples, setup: Setup) -> Setup:
        return replace(setup, examples=value)

    def propose(self, evidence: Evidence) -> list[Examples]:
        from apexflow.slots.examples.choosing import (
            covering,
            finds_answers,
            nearest_allowed,
            of_others,
            pool_of,
            room_for_examples,
        )

        current, own = evidence.parent.value(self.name), pool_of(evidence)
        if not own:
            evidence.dropped.append(NO_EXAMPLES)
        room = room_for_examples(evidence)
        fixed = (*of_others(current.fixed, evidence), *covering(own, room // 2, evidence.seed))
        pool = (*of_others(current.pool, evidence), *own)
        near = nearest_allowed(pool, room, evidence)
        # Fixed examples are quicker, since a server reuses them, so they lead unless nearness tells.
        leads = near and finds_answers(near[0])
        place = sum(each.by_answer == near[0].by_answer for each in near) if leads else 0
        staged = evidence.staged.value(self.name) if evidence.staged else self.default
        return [
            *([staged] if staged != self.default else []),
            *near[:place],
            Examples(fixed=fixed),
            *near[place:],
            *(each.but(fixed=fixed) for each in near[:1]),
        ]

    def draft(self, evidence: Evidence) -> Examples | None:
        """The paper has none, and those that an exam has passed are kept."""
        from apexflow.slots.examples.choosing import NEAREST, gather, has_pairs, logged_answers, without_calls

        if evidence.method is Method.PAPER or evidence.parent.value(self.name) != self.default:
            return None
        pool = gather((), logged_answers(evidence, evidence.seed), None, evidence.token_cap // NEAREST[0])
        pool = without_calls(pool, evidence.tools)
        embedder = evidence.embedder and pinned(evidence.embedder)
        if not pool:
            return None
        by_pairs = evidence.format_version > 2 and has_pairs(pool)
        return Examples(pool=tuple(pool), nearest=NEAREST[0], embedder=embedder, by_pairs=by_pairs)

    def learned(self, value: Examples) -> tuple[Example, ...]:
        return *value.fixed, *value.pool

    def keeping(self, value: Examples, wanted: Callable[[Learned], bool]) -> Examples:
        return value.keeping(wanted)

    def describe(self, old: Examples, new: Examples) -> list[str]:
        return [f"~ examples: {new}"]

    def merge(self, old: Examples, new: Examples, current: Examples) -> Examples:
        if current == old:
            return new
        # With an embedder, the count and the way suit each other, so they come from one side.
        if new.embedder or old.embedder:
            way = new if new.pool else current
        elif current.embedder:
            way = current
        else:
            way = Examples(
                nearest=max(new.nearest, current.nearest),
                by_answer=new.by_answer or current.by_answer,
                by_pairs=new.by_pairs or current.by_pairs,
            )
        return way.but(
            fixed=merge_items(old.fixed, new.fixed, current.fixed, lambda each: each.source.input_hash),
            pool=merge_items(old.pool, new.pool, current.pool, lambda each: each.source.input_hash),
        )

    def format_version(self, value: Examples) -> int:
        return Setup(Texts(""), examples=value).export_version


SLOT = ExamplesSlot()
