from apexflow.slots.failures.grouping import group_modes
from tests.slots.scripted import trace

THINGS = ["apples", "boots", "chairs", "desks", "eggs", "forks"]


def test_failures_are_grouped_by_how_they_went_wrong_largest_first():
    errors = {"pay": ("card declined", 4), "ship": ("address unknown", 6), "login": ("token expired", 2)}
    traces = [
        trace(f"{tool}-{thing}", f"order {thing}", actions=f"call {tool}()\nresult {tool}: Error: {error}")
        for tool, (error, count) in errors.items()
        for thing in THINGS[:count]
    ]
    modes = group_modes(traces, 3, seed=0)
    assert [{found.id.split("-")[0] for found in mode} for mode in modes] == [{"ship"}, {"pay"}, {"login"}]
    assert modes == group_modes(traces, 3, seed=0)


def test_traces_that_differ_only_in_numbers_are_one_mode():
    assert [len(mode) for mode in group_modes([trace(n, f"{n} + {n}") for n in range(9)], 3, seed=0)] == [9]
