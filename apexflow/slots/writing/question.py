"""A question to the writer: a template and some runs, fitted to a small number of tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import Field, create_model

from apexflow.core.errors import InputError
from apexflow.core.model import Answer, Message, Model, NoAnswer, ask, chat_tokens, count_tokens
from apexflow.core.progress import say
from apexflow.core.trace import Trace
from apexflow.core.values import clip
from apexflow.slots.writing.excerpt import BYTES_PER_TOKEN, excerpt
from apexflow.slots.writing.openings import described

TEMPLATES = Environment(
    loader=PackageLoader("apexflow.slots.writing"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPERATURE = 0.3
LABEL_TOKENS = 10
"""What a template may put around one run."""
LEAST_RUN_TOKENS = 30
# A full stop ends the text unless a letter or digit follows it, as in 2.5 or main.py.
REST_OF_SENTENCE = r'([^".!?\\\x00-\x1f]|\.[A-Za-z0-9])+'


def sentence(start: str, then: str = "") -> dict[str, Any]:
    """The schema of one sentence. Left free, a small writer runs on and is cut off."""
    return {"type": "string", "pattern": rf"^{start} {then}{REST_OF_SENTENCE}\.$"}


def opened(words: str) -> dict[str, Any]:
    """A sentence that goes on from `words` with a letter, since a small writer reaches for an id there."""
    return sentence(words.replace(".", r"\."), "[A-Za-z]")


@dataclass(frozen=True)
class Question:
    template: str
    writer: Model
    count: int
    """How many rules or principles are asked for."""
    reply_tokens: int
    prompt: str = ""
    known: Sequence[str] = ()
    """What the writer should not say again, the most important first."""
    openings: Sequence[str] = ()
    """How the first rules or principles must start."""

    @property
    def instructions(self) -> str:
        """Our own words, with nothing of the owner's in them."""
        return TEMPLATES.get_template(self.template).render(
            count=self.count, prompt="", known=[], openings=[], runs=[]
        )

    def room(self, stretch: int = 1) -> int:
        """The tokens for runs: `stretch` times the usual amount, as far as the writer's context allows."""
        free = self.writer.context - self.reply_tokens - chat_tokens(self._chat([]))
        if free < 3 * (LEAST_RUN_TOKENS + LABEL_TOKENS):
            raise InputError(
                f"The writer's context of {self.writer.context} tokens has no room for traces. "
                "Give the model a context of at least 2048 tokens."
            )
        return min(free, stretch * self._usual_tokens)

    def ask(
        self, runs: Sequence[object], answer: type[Answer], items: Sequence[dict[str, Any]], seed: int
    ) -> Answer | None:
        """`items` are the schemas of what the answer's one list must hold, in order."""
        messages = self._chat(runs)
        held = _held_to(answer, items)
        try:
            return ask(
                self.writer, messages, held, max_tokens=self.reply_tokens, temperature=TEMPERATURE, seed=seed
            )
        except NoAnswer as error:
            say(f"One question to the writer is left out. {error}")
            return None

    @property
    def _usual_tokens(self) -> int:
        """Reading is the dear part of a call, so runs take only a small part of even a large context."""
        return min(max(self.writer.context // 8, 480), 2400)

    def _chat(self, runs: Sequence[object]) -> list[Message]:
        size = min(self._usual_tokens // 4, self.writer.context // 16) * BYTES_PER_TOKEN
        known = [clip(text, 120) for text in self.known[: size // 80]]
        # Shown the owner's whole list of labels, a small writer copies another label's description.
        lines = [described(opening, self.prompt) for opening in self.openings]
        prompt = _ends("\n".join(lines) if lines and all(lines) else self.prompt, size)
        template = TEMPLATES.get_template(self.template)
        text = template.render(
            count=self.count, prompt=prompt, known=known, openings=self.openings, runs=runs
        )
        return [{"role": "user", "content": text}]


def excerpts(traces: Sequence[Trace], room: int, least: int = LEAST_RUN_TOKENS) -> dict[Trace, str]:
    """As many of the first traces as fit in `room` with at least `least` tokens each, if they need them."""
    sizes = [count_tokens(excerpt(trace, least)) + LABEL_TOKENS for trace in traces]
    count = max(sum(sum(sizes[: end + 1]) <= room for end in range(len(sizes))), 1)
    roomy = {trace: excerpt(trace, room // count - LABEL_TOKENS) for trace in traces[:count]}
    if room // count - LABEL_TOKENS >= least or count == 1:
        return roomy
    return {trace: excerpt(trace, least) for trace in traces[:count]}


def lessons(traces: Sequence[Trace], room: int) -> dict[Trace, str]:
    """Excerpts for the paper's method, which shows so many traces that a lesson must stand for the run."""
    brief = {"actions": None, "output": None, "expected": None}
    whole = {(trace.model_copy(update=brief) if trace.lesson else trace): trace for trace in traces}
    return {whole[trace]: text for trace, text in excerpts(list(whole), room).items()}


def _ends(prompt: str, size: int) -> str:
    """A prompt's start gives the job, and its last line often the form of the answer."""
    start, _, last_line = prompt.strip().rpartition("\n")
    end = clip(last_line, size // 3 if start else size)
    return f"{clip(start, size - len(end.encode(errors='replace')))} {end}".strip()


def _held_to(answer: type[Answer], items: Sequence[dict[str, Any]]) -> type[Answer]:
    """The answer with just these items in its list. Left free, a small model writes none or never stops."""

    def fix(schema: dict[str, Any]) -> None:
        del schema["items"]
        schema.update(prefixItems=list(items), minItems=len(items), maxItems=len(items))

    ((name, field),) = answer.model_fields.items()
    fixed: dict[str, Any] = {name: (field.annotation, Field(json_schema_extra=fix))}
    return create_model(answer.__name__, __base__=answer, **fixed)
