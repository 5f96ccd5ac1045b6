"""The owner's texts, read from their files."""

from apexflow.core.errors import InputError
from apexflow.core.settings import Settings, read_text
from apexflow.core.texts import Texts
from apexflow.files.tools import read_tools
from apexflow.store.store import Store


def read_own(store: Store, settings: Settings, prompt: str | None = None) -> Texts:
    """A `prompt` that is given stands in place of its file."""
    agent, workspace = settings.agent, store.workspace
    if (agent.texts or agent.tools) and (version := store.format_version(settings.production.format)) < 3:
        raise InputError(
            f"`texts` and `tools` under [agent] need format 3, and this workspace has format {version}. "
            "Upgrade apexflow wherever production loads it, and set `format = 3` under [production]."
        )
    return Texts(
        read_text(workspace / agent.prompt, "`prompt` under [agent]") if prompt is None else prompt,
        {name: read_text(workspace / file, "`texts` under [agent]") for name, file in agent.texts.items()},
        read_tools(workspace / agent.tools) if agent.tools else (),
    )
