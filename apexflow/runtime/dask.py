"""Spreads the agent's runs over Dask workers.

A tick is mostly one sequential comparison after another, so whole steps would leave workers idle. The steps
stay in the flow's process, and each single run of the agent goes to a worker.
"""

import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from apexflow.core.errors import InputError, OutageError
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.settings import Settings
from apexflow.core.task import Task
from apexflow.evaluation.agents.agent import Agent, RunFailed
from apexflow.evaluation.meter import Charges, Meter, alone
from apexflow.evaluation.result import Result
from apexflow.loop.run import Run

WAIT_SECONDS = 60
"""For a first worker."""
NO_PROFILER = {"distributed.worker.profile.enabled": False}
"""Dask's profiler samples other threads' frames, which can deadlock Python 3.11."""


@contextmanager
def spread(run: Run) -> Iterator[Run]:
    """The same run, on the workers that `dask` under [schedule] names, if it names any."""
    if (workers := run.settings.schedule.dask) is None:
        yield run
        return
    with ExitStack() as stack:
        client = _connect(workers, stack)
        _check_shared(client, run.store.folder)
        threads = sum(client.nthreads().values())
        say(f"The agent runs on Dask, {threads} at a time.")
        agent = run.settings.agent.model_copy(update={"concurrency": threads})
        settings = run.settings.model_copy(update={"agent": agent})
        yield replace(
            run, agent=OnDask(run.agent, run.store.workspace, run.settings, client), settings=settings
        )


def _connect(workers: int | str, stack: ExitStack) -> Any:
    if not find_spec("prefect_dask"):
        raise InputError(
            "`dask` under [schedule] needs the dask extra. "
            'Run `pip install ".[dask]"` in apexflow\'s folder, or remove the key.'
        )
    import dask
    from prefect_dask.task_runners import DaskTaskRunner

    stack.enter_context(dask.config.set(NO_PROFILER))
    if isinstance(workers, str):
        runner = DaskTaskRunner(address=workers)
    else:
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
        runner = DaskTaskRunner(cluster_kwargs={"n_workers": workers, "threads_per_worker": 1, **local})
    try:
        client = stack.enter_context(runner).client
        client.wait_for_workers(1, timeout=WAIT_SECONDS)
    except (OSError, ValueError) as error:
        raise OutageError(
            f"No Dask worker answers at {workers}: {error}. "
            "Start the cluster, or correct `dask` under [schedule]."
        ) from error
    return client


def _check_shared(client: Any, folder: Path) -> None:
    """A worker with a copy of the workspace would keep paid calls where no later run finds them."""
    probe = folder / f".{uuid.uuid4().hex}.probe"
    probe.touch()
    try:
        blind = [worker for worker, sees in client.run(Path.exists, probe).items() if not sees]
    finally:
        probe.unlink()
    if blind:
        raise InputError(
            f"Dask worker {blind[0]} does not see {folder}. Mount the workspace there, at that path."
        )


class OnDask:
    def __init__(self, agent: Agent, workspace: Path, settings: Settings, client: Any) -> None:
        self._agent, self._workspace, self._client = agent, str(workspace), client
        self._patience = WAIT_SECONDS + 4 * max(settings.agent.timeout, settings.model.timeout)

    def most_calls(self, profile: Profile) -> int:
        return self._agent.most_calls(profile)

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result:
        import cloudpickle
        from distributed import CancelledError, KilledWorker

        meter.check_cost()
        job = cloudpickle.dumps((self._agent, profile, task, seed, meter.cache, meter.stage, meter.purpose))
        try:
            with alone((profile.id, task.hash, seed)):
                future = self._client.submit(_work, self._workspace, job, pure=False)
                outcome, charges = future.result(self._patience * self.most_calls(profile))
        except KilledWorker as error:
            outcome = RunFailed(f"the Dask worker died: {error}")
            charges = Charges(failed=[task.hash])
        except (CancelledError, TimeoutError) as error:
            raise OutageError("The Dask cluster gave no answer. Check that it is running.") from error
        meter.charge(charges)
        if isinstance(outcome, Exception):
            raise outcome
        return Result.model_validate(outcome)


def _work(workspace: str, job: bytes) -> tuple[Result | Exception, Charges]:
    """On the worker. The job comes as bytes, because the agent's module is found only in the workspace."""
    if workspace not in sys.path:
        sys.path.insert(0, workspace)
    agent: Agent
    try:
        agent, profile, task, seed, cache, stage, purpose = pickle.loads(job)
    except ImportError as error:
        return InputError(f"A Dask worker cannot import the agent: {error}. Install that there."), Charges()
    meter = Meter(cache, stage, agent.most_calls(profile))
    meter.purpose = purpose
    try:
        return agent.run(profile, task, seed, meter), meter.charges
    except Exception as error:
        return error, meter.charges
