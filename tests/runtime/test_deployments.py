from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml
from prefect.utilities.callables import parameter_schema

from apexflow.core.errors import InputError
from apexflow.core.settings import read_settings
from apexflow.runtime.deployments import ENTRYPOINTS, prefect_yaml
from tests.world import toml


def schedule(folder, **keys):
    (folder / "apexflow.toml").write_text(toml({"schedule": keys}))
    return read_settings(folder)


def test_the_checkouts_file_deploys_what_serve_does():
    project = yaml.safe_load((Path(__file__).parents[2] / "prefect.yaml").read_text())
    assert {each["name"]: each["entrypoint"] for each in project["deployments"]} == ENTRYPOINTS


def test_a_workspace_with_an_awkward_name_and_no_settings_gets_a_valid_file(tmp_path):
    folder = tmp_path / "Café: #1 'shop'"
    first = yaml.safe_load(prefect_yaml(folder))["deployments"][0]
    assert (first["name"], first["parameters"]) == ("caf-1-shop-ingest", {"workspace": str(folder)})


def test_nothing_is_scheduled_unless_asked_for(tmp_path):
    assert schedule(tmp_path).crons == {}
    assert schedule(tmp_path, watch="logs").crons == {"ingest": "*/15 * * * *"}
    assert schedule(tmp_path, watch="logs", ingest="", exam=" 0  5 * * SUN").crons == {"exam": "0 5 * * SUN"}


def test_a_trial_share_schedules_the_check_of_production(tmp_path):
    (tmp_path / "apexflow.toml").write_text(toml({"production": {"share": 0.1}}))
    deployments = yaml.safe_load(prefect_yaml(tmp_path))["deployments"]
    timed = {each["entrypoint"]: each["schedules"][0]["cron"] for each in deployments if each["schedules"]}
    assert timed == {ENTRYPOINTS["ingest"]: "*/15 * * * *"}


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"improve": "nightly"}, "0 2 \\* \\* \\*"),
        ({"improve": "0 25 * * *"}, "bad hour"),
        ({"exam": "0 0 2 * * *"}, "number of fields"),
        ({"timezone": "Berlin"}, "Europe/Berlin"),
        ({"dask": 0}, "number of workers"),
        ({"dask": "four"}, "number of workers"),
    ],
)
def test_a_mistyped_schedule_is_refused_with_advice(tmp_path, keys, advice):
    with pytest.raises(InputError, match=advice):
        schedule(tmp_path, **keys)


@pytest.mark.parametrize("name", ["ingest", "improve", "approve"])
def test_an_optional_field_may_be_left_out_and_has_no_tab_for_none(name):
    schema = parameter_schema(resolve_name(ENTRYPOINTS[name]))
    assert schema.required == ["workspace"]
    assert not any("anyOf" in each or each.get("default", 0) is None for each in schema.properties.values())
