"""[model], [agent] and [domains]."""

from typing import Any, Self

from pydantic import Field, model_validator

from apexflow.models.model import DEFAULT_MODEL
from apexflow.settings.section import Section


class ModelSettings(Section):
    host: str | None = None
    name: str = DEFAULT_MODEL
    context: int = Field(8192, ge=1024)
    timeout: float = Field(600, gt=0)


class AgentSettings(Section):
    prompt: str = "prompt.md"
    run: str | None = None
    model: str | None = None
    version: str = Field("1", coerce_numbers_to_str=True)
    follows_graph: bool = False
    max_tokens: int = Field(512, ge=1)
    temperature: float = Field(0, ge=0)
    timeout: float = Field(300, gt=0)
    concurrency: int = Field(1, ge=1, le=256)

    @property
    def outside(self) -> str | None:
        """What names the owner's own agent. None if the built-in one is meant."""
        return self.run


class DomainSettings(Section):
    tasks: str | tuple[str, str, str] = "tasks.jsonl"
    train: str | None = None
    validation: str | None = None
    exam: str | None = None
    scorer: str = "exact"
    choices: tuple[str, ...] = ()
    json_schema: dict[str, Any] | str | None = Field(None, alias="schema")
    pattern: str | None = None
    audit: str | None = None
    must_pass: str | None = None

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        given = [name for name in (self.train, self.validation, self.exam) if name]
        if given and (len(given) < 3 or "tasks" in self.model_fields_set):
            raise ValueError("give either `tasks`, or all three of `train`, `validation` and `exam`")
        if sum(map(bool, (self.choices, self.json_schema, self.pattern))) > 1:
            raise ValueError("give only one of `choices`, `schema` and `pattern`")
        return self

    @property
    def files(self) -> tuple[str, ...]:
        """One file to be split, or the three splits."""
        if self.train and self.validation and self.exam:
            return self.train, self.validation, self.exam
        return (self.tasks,) if isinstance(self.tasks, str) else self.tasks
