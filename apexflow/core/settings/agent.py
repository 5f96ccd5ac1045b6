"""[model], [agent] and [domains]."""

import re
import shlex
from operator import not_
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from apexflow.core.model import DEFAULT_MODEL
from apexflow.core.settings.credentials import VARIABLE
from apexflow.core.spend import Price
from apexflow.core.values import Section

TASK_COLUMNS = ("id", "input", "expected", "group", "variables")
LOCAL_CONTEXT, HOSTED_CONTEXT = 8192, 128_000
OWN_OPTIONS = {"num_ctx", "num_predict", "seed", "temperature"}
TIMEOUT = 300


def _address(url: str) -> str:
    parts = urlsplit(url := url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError('write an address such as "http://127.0.0.1:8000"')
    if "@" in parts.netloc or "${" in url:
        raise ValueError("an address ends up in logs, so give a credential as `headers` or `api_key`")
    return url


def _split(given: object) -> object:
    return shlex.split(given) if isinstance(given, str) else given


Address = Annotated[str, AfterValidator(_address)]
Command = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_split)]


class ModelSettings(Section):
    host: str | tuple[str, ...] | None = None
    """Ollama. Several hosts share the calls."""
    url: Address | None = None
    """An OpenAI-compatible endpoint, in place of Ollama."""
    api_key: str | None = None
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    """Added to each request to `url`. False removes a field that would be sent. For Ollama, its options."""
    command: Command | None = None
    """A program, in place of a server."""
    name: str = Field(DEFAULT_MODEL, min_length=1)
    context: int | None = Field(None, ge=1024)
    """None leaves it to the server, or else to `usual_context`."""
    timeout: float = Field(600, gt=0)
    price: Price | None = None

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_command(cls, given: object) -> object:
        if (
            isinstance(given, dict)
            and isinstance(words := _split(given.get("command")), list | tuple)
            and words
        ):
            return {"name": shlex.join(map(str, words)), **given}
        return given

    @model_validator(mode="after")
    def _names_one_server(self) -> Self:
        if self.command and (self.url or self.host):
            raise ValueError("a `command` stands in place of a server, so give no `host` or `url` with it")
        if self.url and self.host:
            raise ValueError("give `host` for Ollama or `url` for an OpenAI-compatible endpoint, not both")
        if self.url and "name" not in self.model_fields_set:
            raise ValueError("with `url`, give the `name` by which the endpoint knows the model")
        if self.api_key and not self.url:
            raise ValueError("`api_key` is for an OpenAI-compatible endpoint, so give its `url`")
        if self.extra and self.command:
            raise ValueError("`extra` is for a server, so give a `command` its options as arguments")
        if not self.url and (ours := sorted(self.extra.keys() & OWN_OPTIONS)):
            raise ValueError(f"apexflow sets Ollama's {ours[0]} for each request, so remove it from `extra`")
        if self.api_key and not VARIABLE.fullmatch(self.api_key):
            raise ValueError('keep the key in the environment, and write api_key = "${VARIABLE}"')
        return self

    @property
    def hosts(self) -> tuple[str, ...]:
        given = [self.host] if isinstance(self.host, str) else self.host or ()
        return tuple(dict.fromkeys(filter(None, given)))

    @property
    def usual_context(self) -> int:
        """A command, a key or HTTPS is the sign of a hosted model. For a local one, context costs memory."""
        is_hosted = self.command or self.api_key or (self.url or "").lower().startswith("https:")
        return self.context or (HOSTED_CONTEXT if is_hosted else LOCAL_CONTEXT)

    @property
    def context_key(self) -> int:
        """In a model's digest. It does not follow the server, so that cached replies outlive its changes."""
        return self.context or LOCAL_CONTEXT

    def or_else(self, choice: "str | ModelSettings | None") -> "ModelSettings":
        """A name is another model on the same server, or on Ollama if there is none. A table stands alone,
        unless all that it adds to the name is a price."""
        if isinstance(choice, ModelSettings) and choice.model_fields_set == {"name", "price"}:
            return self.or_else(choice.name).model_copy(update={"price": choice.price})
        if not choice or not isinstance(choice, str):
            return choice or self
        if self.command:
            return ModelSettings(name=choice, context=self.context, timeout=self.timeout)
        return self if choice == self.name else self.model_copy(update={"name": choice, "price": None})

    def __str__(self) -> str:
        return self.name


def _name_or_table(given: object) -> object:
    """Checked here, so that a mistake is reported once and not for each member of the union."""
    return given if isinstance(given, str | None) else ModelSettings.model_validate(given)


ModelChoice = Annotated[str | ModelSettings | None, BeforeValidator(_name_or_table)]


class AgentSettings(Section):
    prompt: str = "prompt.md"
    texts: dict[str, str] = Field(default_factory=dict)
    """The files of further prompts, by name."""
    tools: str | None = None
    run: str | None = None
    command: Command | None = None
    url: Address | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    model: ModelChoice = None
    models: tuple[Annotated[str | ModelSettings, BeforeValidator(_name_or_table)], ...] = ()
    """For the slot `model`. The first stands as `model`."""
    price: Price | None = None
    version: str = Field("1", coerce_numbers_to_str=True)
    follows_graph: bool = False
    max_tokens: int = Field(512, ge=1)
    temperature: float = Field(0, ge=0)
    timeout: float = Field(TIMEOUT, gt=0)
    concurrency: int = Field(1, ge=1, le=256)

    @model_validator(mode="before")
    @classmethod
    def _uses_the_first(cls, given: object) -> object:
        if isinstance(given, dict) and isinstance(models := given.get("models"), list | tuple) and models:
            return {"model": models[0], **given}
        return given

    @field_validator("texts")
    @classmethod
    def _has_plain_names(cls, given: dict[str, str]) -> dict[str, str]:
        for name in given:
            if name == "prompt" or not re.fullmatch(r"[\w.-]+", name):
                raise ValueError(f'{name!r} cannot name a text: use one word, other than "prompt"')
        return given

    @model_validator(mode="after")
    def _names_one_agent(self) -> Self:
        if sum(map(bool, (self.run, self.command, self.url))) > 1:
            raise ValueError("give only one of `run`, `command` and `url`")
        if self.models and self.model != self.models[0]:
            raise ValueError("the first of `models` is the one in use, so give no `model` beside it")
        if len(set(filter(None, self.model_names))) < len(self.models):
            raise ValueError("give each of `models` a name of its own")
        if self.headers and not self.url:
            raise ValueError("`headers` are sent to `url`, which is not given")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII):
                raise ValueError(f"{name!r} is not the name of a header")
            if re.search("auth|key|token|secret|cookie", name, re.I) and not VARIABLE.search(value):
                raise ValueError(f'keep the secret of {name} in the environment, and write "${{VARIABLE}}"')
        return self

    @property
    def model_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.models))

    @property
    def listed_model(self) -> str | None:
        """What a request or a release names, unless its profile has chosen another."""
        return next(iter(self.model_names), None)

    @property
    def outside(self) -> str | None:
        """What names the owner's own agent. None if the built-in one is meant. It is stored and shown."""
        command = self.command and shlex.join(self.command)
        return self.run or command or (self.url and self.url.partition("?")[0]) or None


class DomainSettings(Section):
    tasks: str | tuple[str, str, str] = "tasks.jsonl"
    train: str | None = None
    validation: str | None = None
    exam: str | None = None
    map: dict[str, str | dict[str, str] | tuple[str, ...]] = Field(default_factory=dict)
    """From a task's column to the file's field. A table gathers several fields into one value, and a list
    names several fields that each hold an accepted answer."""
    answers: str | None = None
    """A file of further fields, joined to the tasks by id."""
    default_expected: JsonValue = None
    separator: str | None = Field(None, min_length=1, exclude_if=not_)
    """What stands between the accepted answers in one cell."""
    scorer: str = "exact"
    choices: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    json_schema: dict[str, Any] | str | None = Field(None, alias="schema")
    pattern: str | None = None
    audit: str | None = None
    must_pass: str | None = None
    rubric: str | None = None
    judge_model: ModelChoice = None
    trust_judge: bool = False
    near_copies: bool = True

    @field_validator("tasks", mode="before")
    @classmethod
    def _one_file_or_three(cls, given: object) -> object:
        if isinstance(given, list) and len(given) != 3:
            raise ValueError("give one file, or three in a list: training, validation and exam")
        return given

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        given = [name for name in (self.train, self.validation, self.exam) if name]
        if given and (len(given) < 3 or "tasks" in self.model_fields_set):
            raise ValueError("give either `tasks`, or all three of `train`, `validation` and `exam`")
        if sum(bool(each) for each in (self.choices, self.json_schema, self.pattern)) > 1:
            raise ValueError("give only one of `choices`, `schema` and `pattern`")
        if unknown := [column for column in self.map if column not in TASK_COLUMNS]:
            raise ValueError(
                f"`map` has {unknown[0]!r}, and a task's columns are {', '.join(TASK_COLUMNS)}: "
                'write it as map = { input = "your.field" }'
            )
        if any(isinstance(given, tuple) for column, given in self.map.items() if column != "expected"):
            raise ValueError("in `map`, only `expected` takes a list of fields: gather others in a table")
        scorers = (self.scorer, self.audit)
        if ("judge" in scorers) != bool(self.rubric) and not (self.rubric and "step" in scorers):
            raise ValueError('"judge", as `scorer` or `audit`, and `rubric`, a file, go together')
        if self.audit == self.scorer:
            raise ValueError("an `audit` must be another scorer than `scorer`")
        return self

    @property
    def files(self) -> tuple[str, ...]:
        """One file to be split, or the three splits."""
        if self.train and self.validation and self.exam:
            return self.train, self.validation, self.exam
        return (self.tasks,) if isinstance(self.tasks, str) else self.tasks
