"""The built-in agent: a model that executes the profile's graph."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from apexflow.core.errors import InputError
from apexflow.core.model import Message, Model, ask, chat_tokens
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.render import cases_note, chat
from apexflow.core.task import Task
from apexflow.core.tools import as_functions, in_words
from apexflow.core.topology import FREE, Node
from apexflow.core.values import as_text
from apexflow.evaluation.agents.agent import RunFailed, setup_for
from apexflow.evaluation.meter import Meter, MeteredModel
from apexflow.evaluation.result import Result, Void
from apexflow.evaluation.scorers.tool_calls import calls_in
from apexflow.models.embedder import embed
from apexflow.store.calls import Role

NOTE_TOKENS = 80
NOTES = {
    Node.INTAKE: ("Request", "Do not answer yet. Restate in one sentence what is being asked."),
    Node.DISPATCH: ("Kind", "Do not answer yet. Say in a few words what kind of request this is."),
    Node.PLAN: ("Plan", "Do not answer yet. Work out in two short sentences how to reach the right answer."),
}
REVIEW = 'Check your answer against the instructions. Reply in JSON: "ok", and the "problem" if there is one.'
SUMMARIZE = "Give the final answer alone, in the form that the instructions ask for."
WRITTEN_OUT = "It wrote a call into its reply as text, so no tool would run."


class Review(BaseModel):
    ok: bool
    problem: str


@dataclass(frozen=True)
class BuiltinAgent:
    model: Model
    max_tokens: int
    temperature: float
    answer_tokens: Mapping[str, int] = field(default_factory=dict)
    """By domain: a length past which no answer can score, so that a rambling model is not waited for."""

    def most_calls(self, profile: Profile) -> int:
        graph = profile.setup.topology
        costs = [sum(node not in FREE for node in stage) for stage in graph.stages]
        return sum(costs) + sum(
            loop.limit * sum(costs[graph.stage_of(loop.target) : graph.stage_of(loop.source) + 1])
            for loop in graph.loops
        )

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result:
        try:
            model = MeteredModel(self.model.named(profile.setup.model), meter, Role.AGENT)
            return Execution(self, model, profile, task, seed).finish()
        except InputError as error:
            raise RunFailed(str(error)) from error


class Execution:
    """One walk through the graph."""

    def __init__(
        self, agent: BuiltinAgent, model: MeteredModel, profile: Profile, task: Task, seed: int
    ) -> None:
        self.agent, self.model, self.task, self.seed = agent, model, task, seed
        self.setup = setup_for(profile, task)
        self.graph, self.tools = self.setup.topology, as_functions(self.setup.texts.tools)
        self.contract = self.graph.contracts_for(task.input).get(task.domain)
        self.enforced = self.contract if self.graph.holds_output else None
        self.notes: dict[Node, str] = {}
        self.retries: list[Message] = []
        self.draft, self.called_none = "", False
        self.steps: list[str] = []

    def finish(self) -> Result:
        taken: Counter[int] = Counter()
        at = 0
        while at < len(self.graph.stages):
            seen = dict(self.notes)
            problems = {node: self._step(node, seen) for node in self.graph.stages[at]}
            at += 1
            for number, loop in enumerate(self.graph.loops):
                if (problem := problems.get(loop.source)) and taken[number] < loop.limit:
                    taken[number] += 1
                    self.retries += self._follow_up(f"{problem} Answer again.")
                    at = self.graph.stage_of(loop.target)
                    break
        actions = "\n".join(self.steps) if self.steps[1:] else None
        offered = {tool["function"]["name"] for tool in self.tools}
        if self.called_none and any(call.name in offered for call in calls_in(self.draft)):
            return Void(output=self.draft, actions=actions, spent=self.model.spent, feedback=WRITTEN_OUT)
        return Result(output=self.draft, actions=actions, spent=self.model.spent)

    def _step(self, node: Node, notes: Mapping[Node, str]) -> str | None:
        """Runs a node. A check returns the problem that it found."""
        problem = None
        if node is Node.CODE:
            self.draft = self._answer(notes, self.retries)
        elif node is Node.SUMMARIZE:
            self.draft = self._answer(notes, self._follow_up(SUMMARIZE))
        elif node is Node.REVIEW:
            problem = self._review(notes)
        elif node is Node.VERIFY:
            problem = self.contract.breach(self.draft) if self.contract else None
        elif node is Node.RESEARCH:
            self._research()
        else:
            self._note(node, notes)
        self.steps.append(f"{node}: {problem or self.notes.get(node) or self.draft}")
        return problem

    def _research(self) -> None:
        if cases := self.graph.cases.choose(self.task.text, embed, held_out=True):
            self.notes[Node.RESEARCH] = cases_note(cases)

    def _note(self, node: Node, notes: Mapping[Node, str]) -> None:
        heading, instruction = NOTES[node]
        messages = in_words(self._chat(notes, self.retries, NOTE_TOKENS), self.tools)
        messages[-1] = {**messages[-1], "content": f"{messages[-1]['content']}\n\n{instruction}"}
        reply = self.model.chat(
            messages, max_tokens=NOTE_TOKENS, temperature=self.agent.temperature, seed=self.seed
        )
        self.notes[node] = f"{heading}: {reply.text.strip()}"

    def _answer(self, notes: Mapping[Node, str], later: list[Message]) -> str:
        most = self.agent.max_tokens
        if Node.SUMMARIZE not in self.graph.nodes:
            most = min(most, self.agent.answer_tokens.get(self.task.domain, most))
        # A server holds a reply to a schema or lets it call a tool, and not both.
        told, sent = (self.tools, ()) if self.enforced else ((), self.tools)
        reply = self.model.chat(
            in_words(self._chat(notes, later, most), told),
            tools=sent,
            max_tokens=most,
            schema=self.enforced.format if self.enforced else None,
            temperature=self.agent.temperature,
            seed=self.seed,
        )
        self.called_none = reply.called_none
        if not reply.complete and most == self.agent.max_tokens:
            say(
                f"Warning: some replies of {self.model.name} were cut off at {most:,} tokens, and are scored "
                "as they stand. If it needs more, raise `max_tokens` under [agent]."
            )
        return (self.enforced.decode(reply.text) if self.enforced else reply.text).strip()

    def _review(self, notes: Mapping[Node, str]) -> str | None:
        messages = in_words(self._chat(notes, self._follow_up(REVIEW), NOTE_TOKENS), self.tools)
        review = ask(self.model, messages, Review, max_tokens=NOTE_TOKENS, seed=self.seed)
        return None if review is None or review.ok else review.problem or "That answer is not right."

    def _follow_up(self, text: str) -> list[Message]:
        return [{"role": "assistant", "content": self.draft}, {"role": "user", "content": text}]

    def _chat(self, notes: Mapping[Node, str], later: list[Message], reply_tokens: int) -> list[Message]:
        """The chat so far. Examples are what gives way when it does not fit, the least similar first."""
        examples = self.setup.examples.choose(self.task.text, embed, held_out=True)
        if enforced := self.enforced:
            examples = [each.model_copy(update={"output": enforced.encode(each.output)}) for each in examples]
        while True:
            *earlier, last = map(_as_text_only, chat(self.setup.system_prompt, examples, self.task.input))
            messages = [
                *earlier,
                {**last, "content": "\n\n".join([*notes.values(), last["content"]])},
                *later,
            ]
            needed = chat_tokens(messages, self.tools) + reply_tokens + NOTE_TOKENS
            if not examples or needed <= self.model.context:
                return messages
            examples = examples[1:]


def _as_text_only(turn: Message) -> Message:
    """Our models take only text, so a content part that is not text goes as JSON."""
    if isinstance(turn["content"], str):
        return turn
    return {**turn, "content": "\n".join(as_text(part.get("text", part)) for part in turn["content"])}
