"""From a workspace's record to what production serves."""

from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.examples import Examples
from apexflow.core.profile import Profile
from apexflow.core.records import Move, Release
from apexflow.core.settings import Settings, read_settings
from apexflow.core.topology import Node
from apexflow.releases.own_texts import read_own
from apexflow.releases.served import Served
from apexflow.store.store import Store

BUILT_IN = "built-in on "


def no_release(workspace: Path) -> str:
    return (
        f"apexflow found no release in {workspace / 'data'}, and uses the prompt alone. `data` is not kept "
        "in git: if the releases are elsewhere, run `apexflow export` there, and load that file."
    )


def serve_live(store: Store, live: Move | None) -> Served:
    """Before the first cycle or tick, the owner's prompt stands as release 0."""
    if live is None:
        return _served(store, 0, Profile.bare(read_own(store, read_settings(store.workspace))))
    served = serve_release(store, live.release)
    if live.release:
        served = served.model_copy(update={"since": live.time})
    if live.trial is None:
        return served
    rest = serve_release(store, live.trial.release)
    version = max(served.version, rest.version)
    return served.model_copy(update={"share": live.trial.share, "rest": rest, "version": version})


def serve_release(store: Store, which: int | str) -> Served:
    release = store.release(which)
    return _served(store, release.number, store.profile(release.profile), release)


def model_of(store: Store, profile: Profile, release: Release | None = None) -> str | None:
    """None where the owner lists no `models`. A release from before they did is on the first."""
    if model := profile.setup.model or (release and release.model):
        return model
    return settings.agent.listed_model if (settings := _settings(store)) else None


def _served(store: Store, number: int, profile: Profile, release: Release | None = None) -> Served:
    """The built-in agent writes parts of the graph into its chat, so those are part of what was proved."""
    graph, texts = profile.setup.topology, profile.setup.texts
    enforced = graph.contracts if graph.holds_output else {}
    researches = Node.RESEARCH in graph.nodes and graph.stage_of(Node.RESEARCH) < graph.stage_of(Node.CODE)
    schemas = {domain: contract for domain, contract in enforced.items() if not contract.tool_call}
    built_in = bool(release and release.agent.startswith(BUILT_IN))
    model = model_of(store, profile, release)
    return Served(
        version=3 if model else profile.setup.export_version,
        model=model,
        release=number,
        system_prompt=profile.setup.system_prompt,
        learned=profile.setup.system_prompt.removeprefix(texts.prompt),
        texts=texts.named,
        tools=texts.tools,
        examples=profile.setup.examples,
        cases=graph.cases if built_in and researches else Examples(),
        topology=graph.outline(),
        output_schemas={domain: contract.format for domain, contract in schemas.items()},
        quoted_domains=tuple(
            name for name, contract in schemas.items() if built_in and not contract.json_schema
        ),
        tool_domains=tuple(domain for domain in enforced if domain not in schemas),
        default_domain=next(iter(enforced))
        if len(enforced) == 1 and not _has_several_domains(store)
        else None,
    )


def _has_several_domains(store: Store) -> bool:
    return bool((settings := _settings(store)) and len(settings.domain_settings) > 1)


def _settings(store: Store) -> Settings | None:
    try:
        return read_settings(store.workspace)
    except InputError:
        return None  # A mistake in apexflow.toml must not keep a release, or a rollback, from production.
