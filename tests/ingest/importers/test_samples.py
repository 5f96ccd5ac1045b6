"""Real exports, from the folder of public data."""

import pytest

from apexflow.core.errors import InputError

YEAR = "Find what year it is in the America/New_York timezone"
STEPS = '{"steps": [{"description": '
# The start of the task, a step, and a part of the output.
SAMPLES = {
    "claude-small.jsonl": ("Hello", "result bash: error: The user doesn't want", "Listing the files."),
    "codex-small.jsonl": ("List the files", "result shell: a.txt b.txt", "Found 2 files."),
    "beeai-*": ("I'm planning a trip to Barcelona", "result search.wikipedia: [", "Sagrada Família"),
    "google-adk-*": ("hi", 'result say_hello: {"greeting"', "Hello Langfuse"),
    "koog-*": ("Greet and say goodbye", 'call HelloTool({"name": "Bob"})', "And, bye my dear Bob!"),
    "langgraph-*": ("Search the web for 'example'", 'call Web-Search({"query":"example"})', "example.com"),
    "microsoft-*": ("What's the weather in Tokyo?", "result get_weather: The weather in", "stormy"),
    "trace_albums_*": ("Which albums have the most tracks?", "SQL Error: no such table", "Greatest Hits"),
    "trace_genres_*": ("Which 3 genres generated", "call get_database_schema()", "$826.65"),
    "atif-*": ("Inspect the workspace.", "result shell: README.md package.json", "expected project files"),
    "claude-code-tool-*": ("fix the flaky retry test", "result Read: error: ", "Patched the backoff."),
    "codex-tool-*": ("create one focused commit", "result apply_patch: Done", "Created one focused commit."),
    "AGNO_*": (YEAR, 'call write_file({"text": "2025"})', STEPS),
    "LANGCHAIN_*": (YEAR, 'call write_file({"text": "2025"})', STEPS),
    "OPENAI_*": (YEAR, 'call write_file({"text": "2025"})', STEPS),
    "adk_live_*": ("What is 15 multiplied by 37?", 'result calculator: {"result": "555"}', "is 555."),
    "*_genai_live_*": ("Look up the stock price for AMZN", "result multiply_numbers: 240000", "$240,980"),
    "*_openinference_live_*": ("What is 42 multiplied by 17", "result divide_numbers: 238.0", "**238**"),
    "helm.json": ("list all Helm releases", "result helm_list_releases: NAME", "two Helm releases"),
    "tempo_*": ("list all helm releases", "call helm_list_releases()", "two Helm releases"),
    "smol_*": ("what are the AI trends in 2025", "call web_search(", "AI trends in 2025"),
}


@pytest.mark.parametrize("pattern", SAMPLES)
def test_a_sample_loads_with_no_flags(shared, load, pattern):
    task, step, output = SAMPLES[pattern]
    [path] = (shared / "data/formats").glob(f"*/{pattern}")
    _, [trace] = load(path)
    assert trace.task.startswith(task) and trace.timestamp
    assert step in trace.actions and output in trace.output
    calls = [line for line in trace.actions.splitlines() if line.startswith("call ")]
    assert len(calls) == len(set(calls)) or pattern == "codex-small.jsonl"


def test_a_file_for_fine_tuning_gives_a_trace_for_each_line(shared, load):
    report, traces = load(shared / "data/formats/openai-chat")
    assert (report.added, report.set_aside) == (96, 0)
    [trace] = [each for each in traces if each.task.startswith("What was the highest price that Bank of A")]
    assert trace.actions == 'call get_last_nday_stock_price({"symbol": "BAC", "period": "1mo"})'


def test_a_file_with_no_agent_run_says_so(shared, load):
    with pytest.raises(InputError, match=r"trace\.json holds no agent run"):
        load(shared / "data/formats/otlp-spec-example/trace.json")


def test_all_samples_load_at_once_and_only_once(shared, load):
    report, traces = load(shared / "data/formats")
    assert len(traces) == len(SAMPLES) + 96
    assert any(path.endswith("otlp-spec-example/trace.json") for path in report.passed_over)
    again, _ = load(shared / "data/formats")
    assert (again.added, again.updated) == (0, 0)
