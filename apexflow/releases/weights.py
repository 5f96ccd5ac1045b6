"""Keeps in Ollama the weights that production is served, and removes those that nothing needs."""

from typing import TYPE_CHECKING

from apexflow.core.errors import ApexflowError
from apexflow.core.progress import say
from apexflow.core.settings import read_settings
from apexflow.core.weights import is_tuned
from apexflow.store.store import Store

if TYPE_CHECKING:
    from apexflow.evaluation.agents.tuned import TunedModels


def in_use(store: Store) -> list[str]:
    """The models made from adapters that take any of the traffic."""
    live = store.state().serving
    names = (store.profile(each.profile).setup.model for each in (live, live and live.trial) if each)
    return [name for name in names if name and is_tuned(name)]


def restore(store: Store) -> None:
    """After a move. The move stands even if Ollama is down, since it may be the way out."""
    try:
        if store.adapters.folder.exists() and (names := in_use(store)):
            # A rollback must be quick, and these are slow to import.
            from apexflow.evaluation.agents.tuned import tuned_models
            from apexflow.models.models import Models

            with Models(settings := read_settings(store.workspace)) as models:
                if tuned := tuned_models(store, settings, models):
                    for name in names:
                        tuned.model(name)
    except (ApexflowError, OSError) as error:
        say(f"Warning: the live release's model may be missing from Ollama. {error}")


def tend(store: Store, tuned: "TunedModels") -> None:
    """Inside `one_run`. A tick that was cut off keeps its candidates and its checkpoint."""
    try:
        if not (state := store.state()).plan:
            keys = {each.profile for each in store.releases()} | {each.candidate for each in state.adoptions}
            needed = {store.profile(key).setup.model for key in keys}
            store.adapters.remove_unfinished()
            for weights in [each for each in store.adapters if each.model not in needed]:
                tuned.remove(weights)
                say(f"Removed {weights.model}, which no release or adopted change needs.")
        for name in in_use(store):
            tuned.model(name)
    except ApexflowError as error:  # The tick is on record, and the next one tries again.
        say(f"Warning: {error}")
