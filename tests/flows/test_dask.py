import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result
from apexflow.flows.tick import tick
from apexflow.store.cache import Cache
from tests.runtime.workplace import Workplace, Writer


def test_dask_workers_give_the_same_record_and_pay_for_no_call_twice(tmp_path):
    pytest.importorskip("prefect_dask")
    with Writer() as writer:
        here, spread = Workplace(tmp_path / "here", writer), Workplace(tmp_path / "dask", writer)
        spread.set(schedule={"dask": 2})
        for place in (here, spread):
            tick(str(place.folder))
    assert spread.record() == here.record() and here.record()["live"] == 1
    assert sorted(spread.calls) == sorted(here.calls)
    assert len(spread.callers) == 2 and os.getpid() not in spread.callers


def test_steps_that_want_the_same_call_at_once_pay_for_it_once(tmp_path):
    made, together = [], threading.Barrier(4)

    def make():
        made.append(time.sleep(0.05))
        return Result(output="right")

    def ask(meter):
        together.wait()
        meter.call("key", Result, make)
        return meter.spent

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, [Meter(Cache(tmp_path), "stage", 5) for _ in range(4)])) == [1] * 4
    assert len(made) == 1
