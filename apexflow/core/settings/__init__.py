"""apexflow.toml. Every key has a default, and an unknown key is an error."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, Field, PrivateAttr, ValidationError

from apexflow.core.errors import InputError
from apexflow.core.settings.agent import AgentSettings, DomainSettings, ModelSettings
from apexflow.core.settings.loop import CheckSettings, LoopSettings, ProductionSettings, SharingSettings
from apexflow.core.settings.schedule import ScheduleSettings
from apexflow.core.settings.storage import StorageSettings
from apexflow.core.settings.traces import TraceSettings
from apexflow.core.settings.weights import WeightsSettings
from apexflow.core.spend import Price
from apexflow.core.values import Section

FILE = "apexflow.toml"
STARTER_PROMPT = "You are a careful assistant. Do what the user asks.\n"
Parsed = TypeVar("Parsed", bound=BaseModel)


class Settings(Section):
    model: ModelSettings = Field(default_factory=ModelSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
    domains: dict[str, DomainSettings] = Field(default_factory=dict)
    loop: LoopSettings = Field(default_factory=LoopSettings)
    sharing: SharingSettings = Field(default_factory=SharingSettings)
    rings: CheckSettings = Field(default_factory=CheckSettings)
    production: ProductionSettings = Field(default_factory=ProductionSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    traces: TraceSettings = Field(default_factory=TraceSettings)
    storage: StorageSettings = Field(default_factory=StorageSettings)
    weights: WeightsSettings = Field(default_factory=WeightsSettings)
    _workspace: Path = PrivateAttr(default_factory=Path)

    @property
    def workspace(self) -> Path:
        """Where the file was read, and so where a model's command runs."""
        return self._workspace

    @property
    def agent_name(self) -> str:
        """When this changes, what was learned has to be proved again."""
        runs = self.agent.outside or f"built-in on {self.agent.model or self.model.name}"
        if self.agent.outside and self.agent.models:
            runs += f" on {self.agent.listed_model}"
        return f"{runs}, version {self.agent.version}"

    @property
    def agent_price(self) -> Price | None:
        """The writer's price says nothing of the owner's own agent, unless that names the same model."""
        if isinstance(first := next(iter(self.agent.models), None), ModelSettings) and first.price:
            return first.price
        if self.agent.price or (self.agent.outside and not self.agent.model):
            return self.agent.price
        return self.model.or_else(self.agent.model).price

    @property
    def agent_prices(self) -> dict[str | None, Price | None]:
        """By the `model` of a request."""
        others = [(str(each), self.model.or_else(each).price) for each in self.agent.models[1:]]
        return dict([(self.agent.listed_model, self.agent_price), *others])

    @property
    def weights_base(self) -> ModelSettings | None:
        """The model to train, with the Ollama that serves it. None if it is not one that can be trained."""
        choice = self.weights.base or self.agent.model or (None if self.agent.outside else self.model)
        if isinstance(choice, str):
            choice = next((each for each in self.agent.models if str(each) == choice), choice)
        if not (choice and re.fullmatch(r"hf:[^/:]+/[^/:]+", str(choice))):
            return None
        base = self.model.or_else(choice)
        price = self.agent_price if base.name == self.model.or_else(self.agent.model).name else base.price
        if base.url or base.command:
            base = ModelSettings(name=base.name)
        return base.model_copy(update={"price": price})

    @property
    def domain_settings(self) -> dict[str, DomainSettings]:
        return self.domains or {"main": DomainSettings()}

    @property
    def crons(self) -> dict[str, str]:
        """By flow. `ingest` has a default only where there are logs to watch, or trials to judge."""
        wanted = bool(self.schedule.watch) or self.production.share < 1
        flows = {"ingest", "cycle", "improve", "exam"}
        given = self.schedule.model_dump(include=flows, exclude_unset=not wanted)
        return {flow: cron for flow, cron in given.items() if cron}


def settings_path(workspace: Path) -> Path:
    path = workspace / FILE
    if not path.is_file():
        raise InputError(f"{workspace} has no {FILE}. Go to a workspace, or make one with `apexflow init`.")
    return path


def read_settings(workspace: Path) -> Settings:
    path = settings_path(workspace)
    try:
        settings = parse(Settings, tomllib.loads(read_text(path, FILE)), FILE)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{FILE} is not valid TOML: {error}. Correct that line.") from error
    settings._workspace = workspace.resolve()
    return settings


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
        problems = [_problem(kind, each["type"], each["loc"], each["msg"]) for each in error.errors()]
        raise InputError(f"{where}: {' '.join(problems)}") from error


def _problem(table: type[BaseModel], error: str, location: tuple[int | str, ...], message: str) -> str:
    key = ".".join(map(str, location))
    message = message.removeprefix("Value error, ")
    if error != "extra_forbidden":
        return f"`{key}`: {message}." if key else f"{message}."
    for part in location[:-1]:  # A part that is no field is a name of the owner's, such as a domain's.
        field = table.model_fields.get(str(part))
        table = (field and _table_in(field.annotation)) or table
    known = ", ".join(field.alias or name for name, field in table.model_fields.items())
    return f"unknown key `{key}`. Remove it, or use one of: {known}."


def _table_in(annotation: Any) -> type[BaseModel] | None:
    if not (inner := get_args(annotation)) and isinstance(annotation, type):
        return annotation if issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_table_in, inner)), None)
