import pytest

from apexflow.core.errors import InputError
from apexflow.core.settings import read_settings


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "apexflow.toml").write_text(text)
        return read_settings(tmp_path)

    return run


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[agent]\nrun = "a:b"\ncommand = ["a"]', "only one of `run`, `command` and `url`"),
        ("[agent]\ncommand = []", "agent.command"),
        ('[agent]\ncommand = "node \'agent.js"', "No closing quotation"),
        ('[agent]\ncomand = ["a"]', "unknown key `agent.comand`.*command"),
        ('[agent]\nurl = "localhost:8080"', "write an address"),
        ('[agent]\nurl = "http://localhost:port"', "agent.url"),
        ('[agent]\nurl = "http://me:hush@localhost"', "give a credential as `headers`"),
        ('[agent]\nurl = "http://localhost"\nheaders.X-Api-Key = "hush"', "in the environment"),
        ('[agent]\nheaders.Accept = "a"', "`url`, which is not given"),
        ("[agent]\ntimeout = 0", "agent.timeout"),
        ("[agent]\nconcurrency = 0", "agent.concurrency"),
        ('[agent.model]\nnmae = "a"', "unknown key `agent.model.nmae`"),
        ('[model]\nurl = "http://localhost/v1"', "give the `name`"),
        ('[model]\nurl = "http://localhost/v1"\nname = "a"\nhost = "b"', "not both"),
        ('[model]\nurl = "http://localhost/v1"\nname = "a"\napi_key = "hush"', "in the environment"),
        ('[model]\napi_key = "${KEY}"', "give its `url`"),
        ('[domains.a]\ntrain = "a.csv"', "all three"),
        ('[domains.a]\ntasks = ["a.csv", "b.csv"]', "one file, or three"),
        ('[domains.a]\nchoices = ["a"]\npattern = "a"', "only one of `choices`"),
        ('[domains.a]\nmap = { Message = "input" }', "a task's columns are id, input"),
        ('[domains.a]\nscorer = "judge"', "`rubric`"),
        ('[domains.a]\nrubric = "rubric.md"', "go together"),
        ('[domains.a]\naudit = "exact"', "another scorer"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_repeated(read, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(text)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("command = \"node 'my agent.js'\"", "node 'my agent.js', version 1"),
        ('url = "http://localhost/agent?code=hush"\nversion = 2', "http://localhost/agent, version 2"),
        ('model = "small"', "built-in on small, version 1"),
        ('model = { name = "small", host = "other" }', "built-in on small, version 1"),
    ],
)
def test_the_agent_has_a_name_that_can_be_stored(read, text, name):
    assert read(f"[agent]\n{text}").agent_name == name
