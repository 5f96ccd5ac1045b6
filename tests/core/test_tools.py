import json
import re

import pytest

from apexflow.core.contract import Contract, call_schema
from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.core.tools import as_functions
from apexflow.core.topology import Topology
from apexflow.evaluation.agents.outside import request_for
from apexflow.evaluation.contracts import infer_tool_contract
from apexflow.releases.client import load
from tests.releases.shipping import BUILT_IN, ship
from tests.world import PROMPT, World

FIELDS = {"city": {"type": "string"}, "days": {"type": "integer"}, "unit": {"type": "string", "enum": ["C"]}}
PARAMETERS = {"type": "object", "properties": FIELDS, "required": ["city"]}
WEATHER = {"name": "weather", "parameters": PARAMETERS}
HELD = Topology(stages=[["code"], ["verify"]], contracts={"main": Contract(tool_call=True)})


def call(name="weather", **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def breach(given, output):
    return Contract(tool_call=True).for_input(given).breach(output)


@pytest.mark.parametrize(
    "given",
    [
        {"tools": [{"type": "function", "function": WEATHER}]},
        {"tools": [{"name": "weather", "input_schema": PARAMETERS}]},
        {"tools": [{"name": "weather", "inputSchema": PARAMETERS}]},
        {"functions": [WEATHER, {"name": "clock"}]},
        {"function": [{"name": "weather", "parameters": PARAMETERS | {"type": "dict"}}]},
    ],
)
def test_only_a_call_that_fits_an_offered_tool_keeps_the_contract(given):
    assert breach(given, call(city="Oslo")) is breach(given, call(city="Oslo", days=2, unit="C")) is None
    wrong = [call(), call("news", city="Oslo"), call(city=1), call(city="Oslo", town="Oslo")]
    assert all(breach(given, each) for each in [*wrong, call(city="Oslo", unit="F"), "It is sunny."])


@pytest.mark.parametrize("field", [{"type": "any"}, {"$ref": "#/x"}, {"type": ["string", "array"]}, True])
def test_an_argument_that_is_not_understood_may_be_anything(field):
    given = {"tools": [{"name": "weather", "parameters": {"properties": {"x": field}, "required": 3}}]}
    assert breach(given, call(x="a")) is breach(given, call(x=[1])) is None


@pytest.mark.parametrize("given", ["text", [], {"tools": "a hammer"}, {"tools": [1, {"function": 2}, {}]}])
def test_an_input_without_tools_has_no_contract(given):
    assert Contract(tool_call=True).for_input(given) is None


def test_it_is_inferred_only_if_nearly_every_answer_is_one_call():
    def tasks(answers):
        return [Task(id=str(n), input={"tools": [WEATHER]}, expected=each) for n, each in enumerate(answers)]

    one = call(city="Oslo")
    assert infer_tool_contract(tasks([one] * 9 + ["[]"])) == Contract(tool_call=True)
    assert infer_tool_contract(tasks([one] * 8 + [f"[{one}, {one}]"] * 2)) is None


def test_production_gets_the_schema_of_each_input_as_the_agent_did_in_its_tests(tmp_path):
    world, profile = World(tmp_path, tasks=10), Profile(prompt=PROMPT, topology=HELD)
    ship(world.store, profile, agent=BUILT_IN)
    task = Task(id="t", input={"tools": [WEATHER], "request": "Oslo?"}, domain="main")
    request = load(world.folder).render(task.input)
    assert request["output_schema"] == call_schema(task.input)
    assert request["topology"] == request_for(profile, task, 0)["topology"]
    assert request["topology"]["contracts"]["main"]["json_schema"] == request["output_schema"]
    assert load(world.folder).render("no tools")["output_schema"] is None


def test_a_tool_in_the_form_of_mcp_keeps_its_parameters():
    assert as_functions([{"name": "weather", "inputSchema": PARAMETERS}])[0]["function"] == WEATHER


@pytest.mark.parametrize("pattern", [r"[0-9]+\$", r"^[0-9]+\$$"])
def test_a_dollar_sign_at_the_end_of_a_pattern_is_kept(pattern):
    assert re.search(Contract(pattern=pattern).format["pattern"], "5$")


def test_an_answer_of_endless_brackets_is_a_breach():
    assert "must be JSON" in Contract(json_schema=PARAMETERS).breach("[" * 200_000)
