"""Turns into one of a folder's servers. supervisord runs this in `run/`, with the server's name, at every start.

What to run is read from NAME.server, so no path or argument has to be quoted for supervisord, and it can change between
two starts.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from network.runtime.records import remember


def main(name: str) -> None:
    server = json.loads(Path(f"{name}.server").read_bytes())
    command = server["command"]
    with open(server["log"], "ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    with suppress(OSError):  # on a full disk it should still run
        remember(Path(f"{name}.pid"), os.getpid(), command[-1], server["version"])
    os.chdir(server["folder"])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the server would inherit
    os.execvpe(command[0], command, server["environment"] or os.environ | server["settings"])


if __name__ == "__main__":
    main(sys.argv[1])
