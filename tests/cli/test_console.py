import os
import subprocess

from apexflow.cli.console import working


def test_what_a_subprocess_prints_during_the_work_is_kept_out_of_the_result(capfd):
    with working():
        subprocess.run(["echo", "chatter"], check=True)
    os.write(1, b"result")
    assert capfd.readouterr() == ("result", "chatter\n")
