import re
import subprocess
import sys
from pathlib import Path

import pytest

import fedwitness

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_example_runs_and_its_assertions_hold(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "assert " in example
    exec(example, {"__name__": "__main__"})


def test_verifying_loads_no_pytorch_and_importing_loads_no_library():
    code = (
        "import sys, fedwitness; early = {'numpy', 'grpc'} & set(sys.modules); fedwitness.verify;"
        "print(early, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set() False\n"


def test_every_name_on_offer_exists():
    assert all(callable(getattr(fedwitness, name)) for name in dir(fedwitness))
