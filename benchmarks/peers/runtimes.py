"""Running a job on each of Flower's runtimes. Each returns the time at which every round ended."""

import json
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

from benchmarks.bench import ONE_THREAD, Bench
from benchmarks.job import Job
from benchmarks.peers.installing import FLOWER_BIN, FLOWER_VERSION, flower
from fl_core.base.errors import Failed

FLOWER = f"Flower {FLOWER_VERSION}"
_HOST = "127.0.0.1"
_PROJECT = """\
[project]
name = "benchmark"
version = "1.0.0"
description = "A benchmark"
license = "Apache-2.0"
dependencies = []

[tool.flwr.app]
publisher = "fedwitness"

[tool.flwr.app.components]
serverapp = "flower_app:server"
clientapp = "flower_app:client"
"""


def deployment(bench: Bench, job: Job) -> list[float]:
    """A SuperLink with its state in memory and a SuperNode for each site, with no TLS."""
    env, app = _environment(bench, job) | ONE_THREAD, bench.folder / "app"
    link, *ports = _free_ports(1 + job.sites)
    app.mkdir()
    (app / "pyproject.toml").write_text(_PROJECT)
    shutil.copy(Path(__file__).with_name("flower_app.py"), app)
    Path(env["FLWR_HOME"], "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "{_HOST}:{link}"\ninsecure = true\n'
    )
    bench.start("superlink", FLOWER_BIN / "flower-superlink", "--insecure", "--host", _HOST, "--port", link, env=env)
    bench.wait_until(lambda: _is_listening(link))
    for site, port in enumerate(ports):
        bench.start(
            f"supernode{site}",
            *(FLOWER_BIN / "flower-supernode", "--insecure", "--superlink", f"{_HOST}:{link}"),
            *("--host", _HOST, "--port", port, "--node-config", f"partition-id={site}"),
            env=env | {"FLWR_HOME": str(bench.folder / f"supernode{site}")},
        )
    return _round_ends(job, bench.run(FLOWER_BIN / "flwr", "run", app, "here", "--stream", env=env))


def legacy(bench: Bench, job: Job) -> list[float]:
    """The deprecated `start_server`, and a lasting `start_client` for each site."""
    env, (port,) = _environment(bench, job) | ONE_THREAD, _free_ports(1)
    program = FLOWER_BIN / "python", "-m", "benchmarks.peers.flower_legacy", f"{_HOST}:{port}"
    bench.start("server", *program, env=env)
    bench.wait_until(lambda: _is_listening(port))
    for site in range(job.sites):
        bench.start(f"client{site}", *program, site, env=env)
    bench.wait_for("server")
    return _round_ends(job, bench.log("server"))


def simulation(bench: Bench, job: Job) -> list[float]:
    said = bench.run(FLOWER_BIN / "python", "-m", "benchmarks.peers.flower_app", env=_environment(bench, job))
    return _round_ends(job, said)


def _environment(bench: Bench, job: Job) -> dict[str, str]:
    job.round_ends.unlink(missing_ok=True)
    return flower(bench) | {"BENCHMARK_JOB": job.encode()}


def _round_ends(job: Job, said: str) -> list[float]:
    ends = json.loads(job.round_ends.read_text()) if job.round_ends.exists() else []
    if len(ends) != job.rounds:
        raise Failed(f"all of Flower's nodes answered in only {len(ends)} of {job.rounds} rounds\n{said[-1500:]}")
    return ends


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((_HOST, 0))).getsockname()[1] for _ in range(count)]


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
