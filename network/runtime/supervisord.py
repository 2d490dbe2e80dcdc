"""Runs one supervisord for a folder, which starts its servers again whenever they die.

It is told what to do over loopback, with a password that only the folder's owner can read. A Unix socket would not do,
since its path can be only about 100 bytes long.
"""

import http.client
import os
import re
import secrets
import subprocess
import sys
import xmlrpc.client
from configparser import RawConfigParser
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

import psutil

from fl_core.base.endpoints import LOOPBACK
from fl_core.base.errors import Unavailable
from fl_core.base.files import write_private
from fl_core.base.ports import fresh_ports
from fl_core.base.retry import attempts, retry
from network.runtime import records
from network.runtime.records import GRACE_S, POLL_S

_CONFIG = "supervisord.conf"
_PATIENCE_S = 30
_STOPPABLE = ("STARTING", "RUNNING", "BACKOFF")
_SERVER = {
    "command": '"%(ENV_FEDWITNESS_PYTHON)s" -P -m network.runtime.launch %(program_name)s',
    "autostart": "false",
    "autorestart": "true",
    # One that keeps dying within seconds waits a second longer before each new try, and is never given up.
    "startsecs": "5",
    "startretries": "1000000000",
    "stopwaitsecs": str(GRACE_S),
    "redirect_stderr": "true",
    "stdout_logfile": "NONE",
}
_JOB = _SERVER | {"autorestart": "unexpected", "exitcodes": "0,1,2", "startsecs": "0"}  # again only if it was cut off


class Supervisord:
    """One folder's supervisord, which may not be running."""

    def __init__(self, folder: Path) -> None:
        self._run, self._log = folder.absolute() / "run", folder.absolute() / "logs" / "supervisord.log"
        self._record = self._run / "supervisord.process"
        self._version = repr([sys.executable, os.environ.get("PYTHONPATH")])  # where its launcher is found
        self._child: subprocess.Popen[bytes] | None = None
        self._log_starts: dict[str, int] = {}

    def process(self) -> psutil.Process | None:
        """Returns it, if it is running and from this installation."""
        found = records.recall(self._record)
        return found[0] if found and found[1] == self._version else None

    def was_stopped(self) -> bool:
        """Tells a supervisord that was stopped from one that died."""
        return not self._record.exists()

    def start(self, name: str, *, once: bool) -> int:
        """Starts the server that NAME.server describes, and returns its pid."""
        if not self.process():
            self._begin()
        config = self._config()
        if not config.has_section(f"program:{name}"):
            config[f"program:{name}"] = _JOB if once else _SERVER
            self._save(config)
            self._call("reloadConfig")
            self._call("addProcessGroup", name)
        self._log_starts[name] = self._log.stat().st_size
        self._call("startProcess", name, False)
        return int(self._call("getProcessInfo", name)["pid"])

    def stop(self, names: list[str]) -> list[str]:
        """Stops those of the servers that it has, for good, and returns the names of the rest that it keeps going."""
        if not self.process():
            return []
        for _ in attempts(2 * GRACE_S, pause=POLL_S):
            kept = self._kept_going()
            if kept.keys().isdisjoint(names):
                return list(kept)
            for name in names:
                if kept.get(name) in _STOPPABLE:
                    with suppress(Unavailable):  # it may have died just now, and be about to come back
                        self._call("stopProcess", name, False)
        raise Unavailable(f"{' and '.join(kept.keys() & names)} does not end, even when killed; check its disk")

    def exit_status(self, name: str) -> int | None:
        """Returns how a server that this command started first ended, or None if by a signal.

        It is read from the log, since supervisord forgets it at the next start.
        """
        for _ in attempts(3, pause=POLL_S):
            self._call("getState")  # wakes it, to notice the end
            log = self._log.read_bytes()[self._log_starts[name] :].decode(errors="replace")
            if ended := re.search(rf"exited: {re.escape(name)} \((?:exit status (\d+))?", log):
                return int(ended[1]) if ended[1] else None
        return None

    def quit(self) -> None:
        """Ends supervisord alone. Any servers go on running, and stay dead if they die."""
        found = records.recall(self._record)
        self._record.unlink(missing_ok=True)
        records.end([found[0]] if found else [], politely=False)
        if self._child:
            self._child.wait()

    def _kept_going(self) -> dict[str, str]:
        """Returns the state of each server that is running, or is about to be started again."""
        config, states = self._config(), {each["name"]: each["statename"] for each in self._call("getAllProcessInfo")}
        return {
            name: state
            for name, state in states.items()
            if state in (*_STOPPABLE, "STOPPING")
            or (state == "EXITED" and config[f"program:{name}"]["autorestart"] == "true")
        }

    def _begin(self) -> None:
        self.quit()
        with fresh_ports() as ports:
            config, address = RawConfigParser(), f"{LOOPBACK}:{next(ports)}"
            login = {"username": "fedwitness", "password": secrets.token_hex(16)}
            config.read_dict(
                {
                    "supervisord": {"logfile": f"../logs/{self._log.name}", "pidfile": "supervisord.id"}
                    | {"nodaemon": "true", "silent": "true", "nocleanup": "true", "umask": "077"},
                    "inet_http_server": {"port": address, **login},
                    "supervisorctl": {"serverurl": f"http://{address}", **login},
                    "rpcinterface:supervisor": {
                        "supervisor.rpcinterface_factory": "supervisor.rpcinterface:make_main_rpcinterface"
                    },
                }
            )
            self._save(config)
            with self._log.open("ab") as log:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "supervisor.supervisord", "-c", _CONFIG],
                    cwd=self._run,
                    env=os.environ | {"FEDWITNESS_PYTHON": sys.executable},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    umask=0o077,
                )
            records.remember(self._record, self._child.pid, _CONFIG, self._version)
            retry(lambda: self._call("getState"), _PATIENCE_S, pause=POLL_S)

    def _config(self) -> RawConfigParser:
        config = RawConfigParser()
        config.read(self._run / _CONFIG)
        return config

    def _save(self, config: RawConfigParser) -> None:
        text = StringIO()
        config.write(text)
        write_private(self._run / _CONFIG, text.getvalue().encode())

    def _call(self, method: str, *arguments: Any) -> Any:
        url = "http://{username}:{password}@{port}/RPC2".format_map(self._config()["inet_http_server"])
        try:
            with xmlrpc.client.ServerProxy(url) as server:
                return getattr(server.supervisor, method)(*arguments)
        except (OSError, http.client.HTTPException, xmlrpc.client.Error) as error:
            said = getattr(error, "errmsg", error)  # the whole of a protocol error would show the password
            raise Unavailable(f"supervisord failed at {method}: {said}; its log is {self._log}") from None
