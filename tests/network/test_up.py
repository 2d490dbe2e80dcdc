import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from click.testing import CliRunner
from support.commands import wait_until
from support.fabric import kill, pids, run, up

from fl_core.base.endpoints import LOOPBACK
from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.retry import retry
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric.client import FabricLedger
from network import cli, lifecycle
from network.fabric import ports
from network.runtime import records
from network.runtime.processes import Processes
from network.runtime.supervisor import Program


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "a federation"
    yield folder
    Processes(folder).stop_all()


def working_in(folder):
    """Found without the records that the product keeps."""
    return [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if str(folder) in f"{process.info['cwd']} {process.info['cmdline']}"
    ]


def count(folder):
    consortium = Consortium.load(folder)
    with closing(FabricLedger(consortium, consortium.identity("Operator", "gateway"))) as ledger:
        return run(ledger, ["increment", "count"])[0]


def invoke(command, folder, *options, answer=None):
    return CliRunner().invoke(command, ["--dir", str(folder), *options], input=answer)


@pytest.mark.fabric
def test_up_resumes_the_same_ledger_and_restarts_only_what_is_dead(folder, monkeypatch):
    monkeypatch.setattr(lifecycle, "up", up)
    monkeypatch.setattr(cli.signal, "getsignal", lambda _: signal.SIG_IGN)  # keeps pytest's own handlers
    monkeypatch.setenv("CORE_PEER_LOCALMSPID", "LeftOverFromATutorial")
    first = invoke(cli.up, folder)
    assert f"audit verify --dir '{folder}' --round 1" in first.stdout, first.output
    assert count(folder) == 1
    listening = [c for process in working_in(folder) for c in process.net_connections() if c.status == "LISTEN"]
    assert {c.laddr.ip.removeprefix("::ffff:") for c in listening} == {"127.0.0.1"}

    before = pids(folder)
    kill(folder, "chaincode-Operator")
    assert json.loads(invoke(cli.up, folder, "--json").stdout)["address"] == "localhost:1"
    assert [name for name, pid in pids(folder).items() if pid != before[name]] == ["chaincode-Operator"]

    before = pids(folder)
    assert up(folder, public_name="elsewhere").serving.address == "elsewhere:1"
    assert [name for name, pid in pids(folder).items() if pid != before[name]] == ["gateway"]
    refused = invoke(cli.up, folder, "--public-name", "refuse")
    assert refused.exit_code == 2 and refused.stderr.endswith("\nerror: that address\nwill not do\n")
    assert pids(folder).keys() == before.keys()

    assert "Stopped 6 servers" in invoke(cli.down, folder).stdout
    assert working_in(folder) == []
    with socket.create_server((LOOPBACK, Consortium.load(folder).endpoint("Partner", "chaincode").port)):
        up(folder)  # nobody else was told of that port, so another is chosen
    assert count(folder) == 2
    assert invoke(cli.down, folder, "--delete", "--yes").exit_code == 0
    assert working_in(folder) == [] and not folder.exists()


@pytest.mark.fabric
def test_dead_servers_come_back_by_themselves_without_the_options_that_were_for_one_start(folder):
    up(folder, public_name="elsewhere")
    assert count(folder) == 1
    before = pids(folder)
    for name in before:
        Processes(folder).find(name).kill()
    wait_until(lambda: len(Processes(folder).running()) == 6 and not set(pids(folder).values()) & set(before.values()))
    assert retry(lambda: count(folder), 120) == 2
    assert "--public-name" not in Processes(folder).find("gateway").cmdline()

    Processes(folder).supervisord.process().kill()
    up(folder)
    assert {psutil.Process(pid).ppid() for pid in pids(folder).values()} == {
        Processes(folder).supervisord.process().pid
    }


@pytest.mark.fabric
@pytest.mark.parametrize(("ending", "status"), [("SIGTERM", 0), ("supervisord dies", 3)])
def test_in_the_foreground_it_owns_the_servers(folder, ending, status):
    program = (
        "import functools; from network import cli, lifecycle;"
        f"lifecycle.up = functools.partial(lifecycle.up, **{up.keywords!r}); cli.up()"
    )
    command = [sys.executable, "-c", program, "--dir", folder, "--foreground"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert "is up" in process.stdout.readline()
        if ending == "SIGTERM":
            process.terminate()
        else:
            Processes(folder).supervisord.process().kill()
        assert process.wait(60) == status
    assert working_in(folder) == []


@pytest.mark.fabric
def test_two_commands_at_once_start_one_network(folder):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(up, [folder, folder])
    assert first == second
    assert sorted(process.pid for process in working_in(folder)) == sorted(
        [*pids(folder).values(), Processes(folder).supervisord.process().pid]
    )
    assert count(folder) == 1


@pytest.mark.fabric
def test_a_failure_says_why_and_leaves_no_process(folder):
    with pytest.raises(Unavailable, match=r"(?s)chaincode-\w+ has stopped.*no contract"):
        up(folder, chaincode=[sys.executable, "-c", "exit('no contract')"])
    assert working_in(folder) == []

    port = Consortium.load(folder).endpoint("Partner", "peer").port
    with socket.create_server((LOOPBACK, port)), pytest.raises(Unavailable, match=f"port {port}"):
        up(folder)
    assert working_in(folder) == []

    half_made = folder / "organisations/Partner/peer/data/transientStoreFileLock"
    for data in list(folder.glob("organisations/*/*/data")):  # they may or may not have got as far as joining
        shutil.rmtree(data)
    half_made.mkdir(parents=True)
    (half_made / "MANIFEST-000000").touch()
    with pytest.raises(Unavailable, match=r"(?s)gateway has stopped.*out of luck"):
        up(folder, public_name="crash")
    assert working_in(folder) == []


@pytest.mark.fabric
@pytest.mark.parametrize(("ending", "after"), [(signal.SIGINT, "peer-Partner"), (signal.SIGTERM, "gateway")])
def test_an_interruption_leaves_no_process(folder, ending, after):
    program = (
        "import functools, signal; from network import cli, lifecycle;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"lifecycle.up = functools.partial(lifecycle.up, **{up.keywords!r}); cli.up()"
    )
    command = [sys.executable, "-c", program, "--dir", folder, "--public-name", "hang"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while after not in Processes(folder).running() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(ending)
        assert process.stderr.read().endswith("Aborted!\n")
    assert working_in(folder) == []


def test_ports_that_one_network_has_picked_are_not_offered_to_another(monkeypatch):
    monkeypatch.setattr("random.sample", lambda numbers, count: numbers)
    with ports.fresh_endpoints() as first, ports.fresh_endpoints() as second:
        assert len({endpoint.port for endpoint in first + second}) == 12


def test_a_reused_pid_is_not_signalled(folder):
    Consortium.create(folder, "fabric")
    processes = Processes(folder)
    processes.start(Program("bystander", [sys.executable, "-c", "import time; time.sleep(60)"]))
    wait_until(processes.running)
    record = json.loads((folder / "run/bystander.pid").read_text())
    record["started"] -= 5
    record["after_boot"] -= 5
    (folder / "run/bystander.pid").rename(folder / "run/aside")
    (folder / "run/gateway.pid").write_text(json.dumps(record))
    processes.stop(["gateway"])
    assert records.is_alive(psutil.Process(record["pid"]))


def test_a_server_is_still_known_after_the_clock_is_set(folder):
    folder.mkdir()
    Processes(folder).start(Program("server", [sys.executable, "-c", "import time; time.sleep(60)"]))
    wait_until(Processes(folder).running)
    record = json.loads((folder / "run/server.pid").read_text())
    (folder / "run/server.pid").write_text(json.dumps({**record, "started": record["started"] - 3600}))
    assert Processes(folder).running() == ["server"]


def test_delete_asks_first_and_removes_only_our_files(folder, tmp_path):
    Consortium.create(folder, "fabric")
    (folder / "federation.yaml").write_text("name: mine")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/file").touch()
    (folder / "store").symlink_to(tmp_path / "elsewhere")
    for answer in ("n\n", ""):
        assert invoke(cli.down, folder, "--delete", answer=answer).exit_code == 1
        assert Consortium.exists(folder)
    assert "holds other files" in invoke(cli.down, folder, "--delete", answer="y\n").stdout
    assert [path.name for path in folder.iterdir()] == ["federation.yaml"]
    assert (tmp_path / "elsewhere/file").exists()


def test_a_folder_that_is_not_a_fabric_network_is_left_alone(folder, tmp_path):
    (folder / "logs").mkdir(parents=True)
    assert invoke(cli.down, folder, "--delete", "--yes").exit_code == 2
    with pytest.raises(BadInput, match="'logs'"):
        up(folder)
    assert [path.name for path in folder.iterdir()] == ["logs"]
    Consortium.create(tmp_path / "embedded", "embedded")
    with pytest.raises(BadInput, match="--embedded"):
        up(tmp_path / "embedded")


def test_a_bad_configuration_is_refused_before_anything_is_made(folder, tmp_path):
    (tmp_path / "federation.yaml").write_text("roundz: 3")
    result = invoke(cli.up, folder, "--config", str(tmp_path / "federation.yaml"))
    assert result.exit_code == 2 and "roundz" in result.stderr
    assert not folder.exists()


def test_without_an_engine_docker_is_refused_and_nothing_is_made(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/nothing")
    result = invoke(cli.up, folder, "--runtime", "docker")
    assert result.exit_code == 3 and "--runtime process" in result.stderr
    assert not folder.exists()
