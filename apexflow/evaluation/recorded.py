"""The system prompt and the tools that the traces record, offered as the workspace's own."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import genson
import tomlkit

from apexflow.core.chat import ChatMessage
from apexflow.core.errors import InputError
from apexflow.core.redaction import marks_in
from apexflow.core.settings import STARTER_PROMPT, read_settings, settings_path
from apexflow.core.tools import Tool
from apexflow.core.trace import Trace
from apexflow.store.files import write_owners, write_text
from apexflow.store.store import Store

# The prompt of a run that names its release holds what was learned, too.
CHATS = "FROM latest WHERE messages IS NOT NULL AND source IS DISTINCT FROM 'self' AND release IS NULL"
LATEST = f"SELECT id {CHATS} ORDER BY timestamp DESC NULLS LAST, serial DESC LIMIT 300"
ANY = f"""SELECT 1 {CHATS} AND (tools IS NOT NULL OR starts_with(messages, '[{{"role":"system"')) LIMIT 1"""


class Taken(NamedTuple):
    written: list[str]
    notes: list[str]


def system_prompt_of(trace: Trace) -> str:
    return "\n\n".join(each.text for each in takewhile(lambda each: each.role == "system", trace.messages))


def failed_calls(messages: Sequence[ChatMessage]) -> set[int]:
    """The places of the turns with a call whose result is an error. A reused id means its latest call."""
    failed, turns = set(), dict[str, int]()
    for at, each in enumerate(messages):
        turns |= {call.id: at for call in each.calls}
        if each.call_id in turns and each.text.lstrip('{" ')[:5].lower() == "error":
            failed.add(turns[each.call_id])
    return failed


def tools_from_calls(traces: Sequence[Trace]) -> list[Tool]:
    """For logs that define no tools: the names that were called, and the shapes of their arguments."""
    shapes: dict[str, genson.SchemaBuilder] = defaultdict(lambda: genson.SchemaBuilder(schema_uri=None))
    for trace in (each for each in traces if not each.tools):
        failed = failed_calls(trace.messages)
        for call in (c for at, each in enumerate(trace.messages) if at not in failed for c in each.calls):
            if isinstance(arguments := call.arguments, dict):
                shapes[call.name].add_object(arguments)
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": "",
                "parameters": {"properties": {}} | shape.to_schema(),
            },
        }
        for name, shape in sorted(shapes.items())
    ]


def has_starter_prompt(workspace: Path) -> bool:
    path = workspace / read_settings(workspace).agent.prompt
    return not path.exists() or path.read_bytes().strip() == STARTER_PROMPT.strip().encode()


def offer(store: Store) -> str | None:
    """For a workspace that has no prompt of its own yet."""
    if not store.traces.pin() or not has_starter_prompt(store.workspace):
        return None
    with store.traces.opened() as connection:
        if read_settings(store.workspace).agent.tools or not connection.execute(ANY).fetchall():
            return None
    return (
        "The traces record the agent's system prompt or tools. "
        "To make them this workspace's own, run `apexflow init --from-traces`."
    )


def take_recorded(store: Store, *, needed: bool = True) -> Taken:
    """The commonest prompt of the latest runs, with their tools. A file of the owner's is never replaced."""
    with store.traces.opened() as connection:
        traces = store.traces.fetch([name for (name,) in connection.execute(LATEST).fetchall()])
    prompts = Counter(filter(None, map(system_prompt_of, traces)))
    prompt, times = next(iter(prompts.most_common(1)), ("", 0))
    # A prompt that few runs share has values filled into it, and does not tell one agent from another.
    own = [each for each in traces if system_prompt_of(each) == prompt or times < len(traces) / 4]
    defined = {tool["function"]["name"]: tool for trace in reversed(own) for tool in trace.tools}
    inferred = [tool for tool in tools_from_calls(own) if tool["function"]["name"] not in defined]
    if needed and not (prompt or defined or inferred):
        raise InputError(
            "No trace records a system prompt or tools. Add logs of whole chats with `apexflow ingest PATH`, "
            "or write the prompt's file yourself."
        )
    taken = Taken([], [])
    if prompt:
        _take_prompt(store.workspace, prompt, f"{times:,} of the latest {len(traces):,} runs", taken)
        if len(prompts) > 1:
            taken.notes.append(
                f"The runs have {len(prompts):,} different prompts. If values are filled into this one, "
                "write {{name}} in place of each."
            )
    if defined or inferred:
        _take_tools(store, [*defined.values(), *inferred], taken)
    if inferred:
        taken.notes.append(
            f"The logs do not define {len(inferred):,} of them, so their arguments are inferred from the "
            "calls, and they have no description. Put the real definitions in their place if you have them."
        )
    return taken


def _take_prompt(workspace: Path, prompt: str, runs: str, taken: Taken) -> None:
    own = read_settings(workspace).agent.prompt
    if has_starter_prompt(workspace):
        write_owners(workspace / own, f"{prompt}\n".encode())
        taken.written.append(own)
        taken.notes.append(f"Wrote the system prompt of {runs} to {own}.")
    elif (workspace / own).read_text(encoding="utf-8-sig", errors="replace").split() == prompt.split():
        taken.notes.append(f"{own} is the system prompt of {runs} already.")
    else:
        name = _write_beside(workspace, _names("prompt-from-traces", "md"), f"{prompt}\n", taken)
        taken.notes.append(
            f"Wrote the system prompt of {runs} to {name}. Your own was left alone. "
            f'To use this one, set prompt = "{name}" under [agent].'
        )
    if marks := marks_in(prompt):
        taken.notes.append(
            f"Traces are redacted, so it holds {', '.join(marks)}. Put back what belongs there."
        )


def _take_tools(store: Store, tools: Sequence[Tool], taken: Taken) -> None:
    settings = read_settings(workspace := store.workspace)
    own = settings.agent.tools
    text = json.dumps(tools, indent=2, ensure_ascii=False) + "\n"
    names = (own or "tools.json",), _names("tools-from-traces", "json")
    name = _write_beside(workspace, (each for part in names for each in part), text, taken)
    wrote = f"{name} holds their {len(tools):,} tool{'s' * (len(tools) > 1)}"
    use = f'set tools = "{name}" under [agent]'
    if own and own != name:
        taken.notes.append(f"{wrote}. Your own were left alone. To use these, {use}.")
    elif store.format_version(settings.production.format) < 3:
        taken.notes.append(f"{wrote}. To use them, {use}, and `format = 3` under [production].")
    else:
        set_key(workspace, ("agent", "tools"), name)
        taken.notes.append(f"{wrote}, and `tools` under [agent] names it.")


def _names(stem: str, ending: str) -> Iterator[str]:
    return (f"{stem}{f'-{number}' * (number > 1)}.{ending}" for number in count(1))


def _write_beside(workspace: Path, names: Iterator[str], text: str, taken: Taken) -> str:
    """Under the first name that is free, or holds this text already."""
    for name in names:
        if not (path := workspace / name).exists():
            write_text(path, text)
            taken.written.append(name)
        if path.is_file() and path.read_bytes() == text.encode():
            break
    return name


def set_key(workspace: Path, key: Sequence[str], value: object) -> None:
    """In apexflow.toml, whose comments and order stay as they are."""
    path = settings_path(workspace)
    table: Any = (document := tomlkit.parse(path.read_bytes().decode("utf-8-sig")))
    for name in key[:-1]:
        if name not in table:
            is_inline = isinstance(table, tomlkit.items.InlineTable)
            table[name] = tomlkit.inline_table() if is_inline else tomlkit.table()
        table = table[name]
    table[key[-1]] = value
    write_owners(path, tomlkit.dumps(document).encode())
