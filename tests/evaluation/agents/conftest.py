import pytest

from apexflow.core.profile import Profile
from apexflow.core.settings import Settings
from apexflow.core.task import Task
from apexflow.evaluation.agents import outside
from apexflow.evaluation.agents.choose import outside_agent
from apexflow.evaluation.evaluator import Evaluator
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.scorers.scorer import SCORERS
from apexflow.store.cache import Cache


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr(outside, "FIRST_WAIT_SECONDS", 0)


@pytest.fixture
def meter(tmp_path):
    return Meter(Cache(tmp_path / "cache"), "test", 1000)


@pytest.fixture
def evaluate(tmp_path, meter):
    """Runs a function, or the agent that these keys of [agent] name, on tasks that expect "right"."""

    def run(function=None, *, count=1, scorer=SCORERS["exact"], **keys):
        settings = Settings.model_validate({"agent": keys})
        agent = outside_agent(tmp_path, settings, function)
        tasks = [Task(id=f"t{n}", input=f"Frage {n} ü", expected="right", domain="d") for n in range(count)]
        evaluator = Evaluator(agent, {"d": scorer}, meter, settings.agent.concurrency)
        done = evaluator.run(Profile(prompt="Be right."), tasks, 0)
        return done[0] if count == 1 else done

    return run
