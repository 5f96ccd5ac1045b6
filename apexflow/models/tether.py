"""A script that runs a command until a line, or the end, comes on standard input.

The system closes that pipe however its owner dies, so the command is stopped even after SIGKILL.
"""

import os
import subprocess
import sys
import threading

GRACE_SECONDS = 10


def _stop_when_released(child: subprocess.Popen[bytes]) -> None:
    os.read(sys.stdin.fileno(), 1)
    child.terminate()
    try:
        child.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()


if __name__ == "__main__":
    command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_stop_when_released, args=(command,), daemon=True).start()
    sys.exit(command.wait())
