"""Release 0.1.0 itself, taken from the project's history. As a script: RELEASE_FOLDER COMMAND ARGUMENTS..."""

import os
import pkgutil
import subprocess
import sys
import tomllib
from pathlib import Path

COMMIT = "e31606d"


def launcher(folder):
    """Unpacks the release, and returns the words that make an installed command run as it did then."""
    import pytest

    archive = subprocess.run(["git", "-C", Path(__file__).parent.parent.parent, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        pytest.skip(f"the project's git history, back to {COMMIT}, is not here")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return [sys.executable, "-P", __file__, folder]


if __name__ == "__main__":
    _, release, *sys.argv = sys.argv
    os.environ["PYTHONPATH"] = release  # for the servers that it starts
    sys.path.insert(0, release)
    scripts = tomllib.loads(Path(release, "pyproject.toml").read_text())["project"]["scripts"]
    pkgutil.resolve_name(scripts[Path(sys.argv[0]).name])()
