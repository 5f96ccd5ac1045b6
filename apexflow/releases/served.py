"""A release with all that rendering needs. As JSON it is the exported file, so no field may ever change."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from pydantic import ConfigDict, Field, JsonValue

from apexflow.core.contract import call_schema
from apexflow.core.errors import InputError
from apexflow.core.examples import Examples
from apexflow.core.model import Message
from apexflow.core.render import cases_note, chat, input_text
from apexflow.core.texts import Texts
from apexflow.core.tools import Tool
from apexflow.core.topology import Topology
from apexflow.core.values import Value, added_later, as_text, derive_seed, input_hash
from apexflow.models.embedder import embed

FORMAT, VERSION = "apexflow.release", 3
EXPORT_FILE = "release.json"


class ServedRequest(TypedDict):
    """What the agent was given in its tests, and the keys from `release` on."""

    task: dict[str, Any]
    system_prompt: str
    messages: list[Message]
    topology: dict[str, Any]
    seed: int
    evaluation: bool
    texts: NotRequired[dict[str, str]]
    tools: NotRequired[list[Tool]]
    model: NotRequired[str]
    release: int
    domain: str | None
    output_schema: dict[str, Any] | None
    group: NotRequired[str]
    """During a trial, a hash of the caller's key."""
    trial: NotRequired[int]
    """During a trial, the release that is on trial."""


class Served(Value):
    model_config = ConfigDict(extra="ignore")

    format: str = FORMAT
    version: int = 1
    """The lowest that can render it, so that older readers go on for as long as they can."""
    release: int
    system_prompt: str
    learned: str = added_later(default="")
    """The end of `system_prompt` that is not the owner's. No variable is filled into it."""
    texts: dict[str, str] = added_later(default={})
    tools: tuple[Tool, ...] = added_later(default=())
    model: str | None = added_later(default=None)
    examples: Examples
    cases: Examples
    topology: dict[str, Any]
    output_schemas: dict[str, dict[str, Any]]
    quoted_domains: tuple[str, ...]
    """Where the examples' answers are written as JSON strings, as the model's own will be."""
    tool_domains: tuple[str, ...] = added_later(default=())
    """Where the output is held to one call of a tool that the input offers."""
    default_domain: str | None
    share: float = Field(1, gt=0, le=1)
    rest: "Served | None" = None
    """During a trial, the release that takes the traffic beyond `share`."""
    since: datetime | None = added_later(default=None)
    """When it began to take traffic from an earlier release."""

    def time_of(self, request: Mapping[str, Any]) -> datetime:
        """Now, unless the request was kept from before this release began. Such a run is dated then, or its
        late outcome would be compared with this release's prompt ones."""
        now = datetime.now(UTC)
        # An earlier version marked a trial's requests only by their group.
        trial = request.get("trial", self.release if self.rest and "group" in request else 0)
        is_earlier = max(request["release"] or 0, trial) < self.release
        return min(self.since, now) if self.since and is_earlier else now

    def for_key(self, key: str) -> "Served":
        """The release's number is in the hash, so that each trial falls on other users."""
        hashed = hashlib.sha256(f"{self.release}:{key}".encode(errors="replace")).hexdigest()
        return self if self.rest is None or int(hashed[:8], 16) / 16**8 < self.share else self.rest

    def render(
        self, given: JsonValue, domain: str | None, variables: Mapping[str, JsonValue] | None = None
    ) -> ServedRequest:
        """With no `variables`, the caller fills them in."""
        texts = self.own if variables is None else self.own.filled(variables, "The call of `render`")
        system_prompt = texts.prompt + self.learned
        identity = input_hash(as_text(given))
        known = domain or self.default_domain or ""
        # The caller may change what it is given, so nothing here is shared with another request.
        topology, schema = json.loads(json.dumps([self.topology, self.output_schemas.get(known)]))
        if any(contract.get("tool_call") for contract in topology.get("contracts", {}).values()):
            topology = Topology.model_validate(topology).for_agent(given)
        request = ServedRequest(
            task={"id": identity[:12], "input": given},
            system_prompt=system_prompt,
            messages=self._messages(system_prompt, given, known in self.quoted_domains),
            topology=topology,
            seed=derive_seed(identity),
            evaluation=False,
            release=self.release,
            domain=domain,
            output_schema=call_schema(given) if known in self.tool_domains else schema,
        )
        return cast(
            ServedRequest, request | texts.for_request() | ({"model": self.model} if self.model else {})
        )

    @cached_property
    def own(self) -> Texts:
        return Texts(self.system_prompt.removesuffix(self.learned), self.texts, self.tools)

    def _messages(self, system_prompt: str, given: JsonValue, quoted: bool) -> list[Message]:
        text = input_text(given)
        examples = self.examples.choose(text, embed, held_out=True)
        if quoted:
            examples = [
                each.model_copy(update={"output": json.dumps(each.output, ensure_ascii=False)})
                for each in examples
            ]
        messages = chat(system_prompt, examples, given)
        if cases := self.cases.choose(text, embed, held_out=True):
            found, asked = f"{cases_note(cases)}\n\n", messages[-1]["content"]
            messages[-1]["content"] = (
                found + asked if isinstance(asked, str) else [{"type": "text", "text": found}, *asked]
            )
        return messages

    @property
    def embedders(self) -> set[str]:
        own = {self.examples.embedder, self.cases.embedder} - {""}
        return own | self.rest.embedders if self.rest else own

    def warm(self) -> None:
        """Builds the indexes of the pools, so that no request has to."""
        self.render("", None)
        if self.rest:
            self.rest.warm()


def read_export(path: Path) -> Served:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(stored["format"])
        if stored["version"] <= VERSION:
            return Served.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not an exported release, or is damaged. "
            "Give a workspace's folder, or a file that `apexflow export` wrote."
        ) from error
    raise InputError(
        f"{path} has format version {stored['version']}, and this apexflow reads up to version {VERSION}. "
        "Upgrade apexflow."
    )
