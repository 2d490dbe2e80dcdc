import shutil
import tarfile

import pytest
from support.golden import ARCHIVES


@pytest.fixture(scope="session")
def golden(tmp_path_factory):
    """Everything that the first release wrote, for reading only."""
    folder = tmp_path_factory.mktemp("golden")
    for path in ARCHIVES:
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def sample(name, golden, tmp_path, monkeypatch):
    """A copy of the sample called `name`. The models' code is named from the archive's top."""
    monkeypatch.chdir(golden)
    return shutil.copytree(golden / name, tmp_path / "sample")
