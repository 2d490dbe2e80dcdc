"""The package as users install it runs the demo outside the checkout. Its dependencies are borrowed from here."""

import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def from_a_wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, PROJECT], check=True)
    return next(folder.glob("fedwitness-*.whl"))


def from_git(folder):
    if not (PROJECT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{PROJECT.as_uri()}"


@pytest.mark.parametrize("source", [from_a_wheel, from_git])
def test_an_installed_copy_runs_the_demo(tmp_path, source):
    venv.create(tmp_path / "env")
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run([*PIP, "--python", python, "install", *OFFLINE, "--ignore-installed", source(tmp_path)], check=True)

    def output(*words):
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert output(python, "-c", "import fedwitness; print(fedwitness.__file__)").startswith(str(packages))
    for name in ("network", "audit", "wire"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was imported in place of ours')")
    told = output(python.with_name("fl-lab"), "demo")
    assert "VERIFIED: round 3" in told and "VERIFIED: the report" in told
    assert (tmp_path / "demo" / "report.pdf").exists()
