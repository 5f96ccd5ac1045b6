"""A simulation: one tick on four Dask workers and on one, with an agent that waits 0.2 s a call.

python -m benchmarks.workers
"""

import os
import tempfile
import time
from pathlib import Path

from apexflow import Store
from apexflow.cli.prefect_home import prefect_for
from tests.runtime.workplace import Workplace, Writer

TASKS, BUDGET, GAIN, WAIT = 600, 1500, 0.2, 0.2


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, prefect_for(Store(folder)), Writer() as writer:
        import dask
        from distributed import LocalCluster

        from apexflow.flows.tick import tick
        from apexflow.runtime.dask import NO_PROFILER

        dask.config.set(NO_PROFILER)
        tick(str(Workplace(Path(folder, "warm-up"), writer).folder))
        seconds, records = {}, {}
        for workers in (4, 1):
            local = {
                "threads_per_worker": 1,
                "dashboard_address": "127.0.0.1:0",
                "preload": "apexflow.runtime.dask",
            }
            with LocalCluster(n_workers=workers, **local) as cluster:
                place = Workplace(Path(folder, str(workers)), writer, tasks=TASKS, gain=GAIN)
                place.set(loop={"budget": BUDGET}, schedule={"dask": cluster.scheduler_address})
                place.slow(WAIT)
                start = time.perf_counter()
                tick(str(place.folder))
                seconds[workers], records[workers] = time.perf_counter() - start, place.record()
            load = os.getloadavg()[0]
            print(
                f"{workers} workers: {len(place.calls)} calls, {seconds[workers]:.1f} s, load {load:.1f}",
                flush=True,
            )
    print(f"{seconds[1] / seconds[4]:.2f} times as fast. Same record: {records[1] == records[4]}")


if __name__ == "__main__":
    main()
