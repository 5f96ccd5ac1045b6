import pytest

from apexflow.agents import outside
from apexflow.agents.choose import outside_agent
from apexflow.agents.evaluate import Evaluator
from apexflow.agents.meter import Meter
from apexflow.domains.scorers import SCORERS
from apexflow.domains.task import Task
from apexflow.profiles.profile import Profile
from apexflow.settings import Settings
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
