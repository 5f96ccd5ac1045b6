"""Any program as a model: the question on standard input, and the answer on standard output."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from apexflow.core.errors import InputError, OutageError
from apexflow.core.model import ChatRequest, Message, Model, NoAnswer, Reply, Usage, count_tokens, paid_for
from apexflow.core.settings.agent import ModelSettings
from apexflow.core.settings.credentials import SHORTEST_SECRET, hide
from apexflow.core.tools import in_words
from apexflow.core.values import digest
from apexflow.models.programs import MOST_BYTES, CannotStart, TooLong, TooSlow, run_program
from apexflow.models.reasoning import without_reasoning
from apexflow.models.schemas import Form

TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class CommandModel(Model):
    """A program cannot be given a limit, a temperature or a seed, and tells no counts of tokens."""

    def __init__(self, settings: ModelSettings, workspace: Path) -> None:
        self.settings, self.workspace = settings, workspace
        self.name, self.context = settings.name, settings.usual_context
        self.digest = digest(settings.command, self.name, settings.context_key)
        self._who = f"The model's command ({self.name})"

    def answer(self, request: ChatRequest) -> Reply:
        self.check_fit(request)
        form = None if request.schema is None else Form(request.schema)
        began = time.perf_counter()
        messages = in_words(request.messages, request.tools)
        question = _as_one_text(form.told(form.shown(messages)) if form else messages)
        written = self._run(question)
        usage = Usage(
            input_tokens=count_tokens(question),
            output_tokens=count_tokens(written),
            seconds=time.perf_counter() - began,
            estimated=True,
        )
        reply = without_reasoning(written, finished=True, usage=usage)
        if not (text := reply.text.strip()):
            raise paid_for(NoAnswer(f"{self._who} wrote no answer to standard output."), reply.usage)
        return reply.model_copy(update={"text": (form and form.answer_in(text)) or text})

    def _run(self, question: str) -> str:
        assert self.settings.command
        timeout = self.settings.timeout
        try:
            ended = run_program(self.settings.command, question, self.workspace, timeout)
        except CannotStart as error:
            raise InputError(
                f'{error} Correct `command` under [model]; it is a list such as ["llm", "-m", "NAME"].'
            ) from error
        except TooSlow:
            raise OutageError(
                f"{self._who} gave no answer in {timeout:g} s. "
                "Check that it does not wait for a person, or raise `timeout` under [model]."
            ) from None
        except TooLong:
            raise OutageError(
                f"{self._who} wrote more than {MOST_BYTES // 10**6} MB. Have it write only the answer."
            ) from None
        if ended.status:
            said = " ".join(hide(TERMINAL_CODE.sub("", ended.err.strip() or ended.out)).split())[-300:]
            raise OutageError(
                f"{self._who} {ended.how}: {said or 'it wrote nothing'}. "
                "Try it by hand, with a question on standard input."
            )
        return hide(TERMINAL_CODE.sub("", ended.out), shortest=SHORTEST_SECRET)


def _as_one_text(messages: Sequence[Message]) -> str:
    if len(messages) == 1:
        return f"{messages[0]['content']}\n"
    turns = "".join(f"<{turn['role']}>\n{turn['content']}\n</{turn['role']}>\n\n" for turn in messages)
    return f"{turns}Write the assistant's next turn, and nothing else.\n"
