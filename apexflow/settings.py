"""apexflow.toml. Every key has a default, and an unknown key is an error."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from apexflow.errors import InputError
from apexflow.models.model import DEFAULT_MODEL
from apexflow.profiles.profile import AGENT_SLOTS
from apexflow.values import Value

FILE = "apexflow.toml"
Parsed = TypeVar("Parsed", bound=BaseModel)


class Section(Value):
    model_config = ConfigDict(allow_inf_nan=False)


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


class LoopSettings(Section):
    slots: tuple[str, ...] = Field(AGENT_SLOTS, min_length=1)
    ticks: int = Field(3, ge=1)
    top_k: int = Field(2, ge=1)
    budget: int = Field(1500, ge=1)
    explore: int = Field(1, ge=0)
    floor: float = Field(0.5, ge=0)
    min_samples: int = Field(2, ge=1)
    grow: float = Field(0.5, ge=0)
    shrink: float = Field(0.5, ge=0, le=1)
    min_exam: Literal["flagged", "passed"] | None = None
    auto_release: bool = True
    seed: int = 0
    prompt_tokens: int = Field(2000, ge=50)


class RingSettings(Section):
    tournament: bool = True
    red_team: bool = True
    chain: bool = True
    sample: int = Field(40, ge=10)


class ProductionSettings(Section):
    share: float = Field(1, gt=0, le=1)
    traces: int = Field(400, ge=20)


class Settings(Section):
    model: ModelSettings = Field(default_factory=ModelSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
    domains: dict[str, DomainSettings] = Field(default_factory=dict)
    loop: LoopSettings = Field(default_factory=LoopSettings)
    rings: RingSettings = Field(default_factory=RingSettings)
    production: ProductionSettings = Field(default_factory=ProductionSettings)

    @property
    def agent_name(self) -> str:
        """When this changes, what was learned has to be proved again."""
        runs = self.agent.run or f"built-in on {self.agent.model or self.model.name}"
        return f"{runs}, version {self.agent.version}"

    @property
    def follows_graph(self) -> bool:
        return self.agent.run is None or self.agent.follows_graph

    @property
    def domain_settings(self) -> dict[str, DomainSettings]:
        return self.domains or {"main": DomainSettings()}


def settings_path(workspace: Path) -> Path:
    path = workspace / FILE
    if not path.is_file():
        raise InputError(f"{workspace} has no {FILE}. Go to a workspace, or make one with `apexflow init`.")
    return path


def read_settings(workspace: Path) -> Settings:
    path = settings_path(workspace)
    try:
        return parse(Settings, tomllib.loads(read_text(path, FILE)), FILE)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{FILE} is not valid TOML: {error}. Correct that line.") from error


def read_prompt(workspace: Path, settings: Settings) -> str:
    return read_text(workspace / settings.agent.prompt, "`prompt` under [agent]")


def read_text(path: Path, key: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Create it, or correct {key}.") from error


def parse(kind: type[Parsed], given: object, where: str) -> Parsed:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        problems = [_problem(each["type"], each["loc"], each["msg"]) for each in error.errors()]
        raise InputError(f"{where}: {' '.join(problems)}") from error


def _problem(kind: str, location: tuple[int | str, ...], message: str) -> str:
    key = ".".join(map(str, location))
    if kind != "extra_forbidden":
        return f"`{key}`: {message.removeprefix('Value error, ')}."
    sections: dict[int | str, type[BaseModel]] = {
        "model": ModelSettings,
        "agent": AgentSettings,
        "domains": DomainSettings,
        "loop": LoopSettings,
        "rings": RingSettings,
        "production": ProductionSettings,
    }
    section = sections.get(location[0], Settings) if len(location) > 1 else Settings
    known = ", ".join(field.alias or name for name, field in section.model_fields.items())
    return f"unknown key `{key}`. Remove it, or use one of: {known}."
