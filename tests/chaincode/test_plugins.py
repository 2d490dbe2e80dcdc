"""A rule and a method each take one new file and one line. The two added here are the manual's examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.auditing import audit
from support.stage import staged

from chaincode.aggregation import rules
from chaincode.erasure import methods
from chaincode.federation_yaml import load
from fl_core.ledger.contract_api import Refused

ROOT = Path(__file__).parents[2]


def add_example(folder, name, page):
    manual = (ROOT / "docs" / page).read_text(encoding="utf-8")
    (folder / f"{name}.py").write_text(re.search(rf"`{name}\.py`.*?```python\n(.*?)```", manual, re.DOTALL)[1])
    registry = folder / "__init__.py"
    registry.write_text(registry.read_text().replace("_FILES = [", f'_FILES = ["{name}", '))


def test_a_new_rule_and_a_new_method_run_from_federation_yaml_to_the_audit(tmp_path):
    copy = shutil.copytree(ROOT / "chaincode", tmp_path / "chaincode")
    add_example(copy / "aggregation" / "rules", "midrange", "aggregation.md")
    add_example(copy / "erasure" / "methods", "replace", "erasure.md")
    script = "import pathlib, test_plugins; test_plugins.use_the_examples(pathlib.Path.cwd())"
    path = os.pathsep.join(map(str, [tmp_path, ROOT, ROOT / "tests", Path(__file__).parent]))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)


def typed(folder, text):
    (folder / "federation.yaml").write_text(text)
    return load(folder / "federation.yaml").model_dump(exclude_unset=True)


def use_the_examples(folder):
    from support.releases import release_ending_at

    from chaincode.versions import V1

    with staged(folder / "rule", **typed(folder, "aggregation: Midrange\nrounds: 1")) as stage:
        stage.enrol(4)
        stage.play([1.0, 2.0, 9.0, float("nan")])
        assert stage.moved() == pytest.approx(5.0, abs=1e-4)
    assert "(midrange)" in audit("verify", "--round", 1, "--dir", folder / "rule")

    with staged(folder / "method", **typed(folder, "unlearning: replace\nrounds: 1")) as stage:
        *_, leaver = stage.enrol(3)
        stage.play([1.0, 2.0, 9.0])
        request = stage.ask_erasure(leaver).hex()
        stage.serve()
        assert stage.moved() == pytest.approx(1.5, abs=1e-4)
    where = "--request", request, "--dir", folder / "method"
    said = audit("verify", *where, status=3)
    assert "replacement (approximate)" in said and "INCONCLUSIVE" in said
    audit("report", *where, "-o", folder / "report.html", status=None)
    assert "contributions in the participant" in (folder / "report.html").read_text(encoding="utf-8")

    with release_ending_at(V1), staged(folder / "old") as stage:
        amended = stage.state.federation.rules
        amended = type(amended).FromString(amended.SerializeToString())
        amended.aggregation = rules.RULE_NAMED["midrange"].number
        with pytest.raises(Refused, match="needs later rules"):
            stage.submit("amend", amended, "Operator", "admin")


@pytest.mark.parametrize(("package", "named"), [(rules, rules.RULE_NAMED), (methods, methods.METHOD_NAMED)])
def test_every_file_is_registered_under_its_name_and_a_number_of_its_own(package, named):
    assert set(named) == {path.stem for path in Path(package.__file__).parent.glob("[!_]*.py")}


def test_no_other_file_names_a_rule_or_a_method_by_its_number():
    names = "|".join(name.upper() for name in [*rules.RULE_NAMED, *methods.METHOD_NAMED])
    packages = ("chaincode", "fl_nodes", "gateway", "network", "fedwitness")
    paths = [path for name in packages for path in (ROOT / name).rglob("*.py") if path.parent.name != "methods"]
    pattern = rf"pb\.({names})\b|pb\.(Aggregation|Unlearning)\.(Name|Value)"
    assert [path for path in paths if re.search(pattern, path.read_text(encoding="utf-8"))] == []


def test_loading_the_rules_and_methods_does_not_load_numpy():
    script = "import sys, chaincode.contract; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
