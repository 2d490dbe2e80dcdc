"""A federation's own task, from its founding to a leaver's verdict."""

import json
from contextlib import closing, nullcontext
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from click.testing import CliRunner
from support import toy_task
from support.toy_task import Toy, write_site

import fedwitness
from chaincode.state import statement_of
from fedwitness import BadInput, Settings, Simulation
from fedwitness.lab import cli as lab_cli
from fl_nodes.commands import start
from fl_nodes.ml.loaded_model import LoadedModel
from fl_nodes.ml.recipe import Metrics
from gateway import cli as gateway_cli
from gateway.core import pausing
from network.governance import proposals


def simulation(folder, task=Toy, **keys):
    sites = [folder / f"data{site}" for site in range(3)]
    for number, site in enumerate(sites):
        if not site.exists():
            write_site(site, range(20 * number, 20 * number + 20))
    settings = Settings(**{"rounds": 2, "batch_size": 64} | keys)
    return closing(Simulation(folder / "federation", settings, sites, task=task, seed=0))


def statements(run, number):
    return [statement_of(update) for update in run.state.updates.all(number)]


def test_an_adapter_trains_alone_is_marked_and_is_forgotten(tmp_path):
    with simulation(tmp_path, alpha=1e-6) as run:
        run.run()
        assert all(each.name.startswith("adapter.") for each in run.gateway.definition.tensors)
        assert all(each.no_accuracy and not each.accuracy_ppm and each.loss_milli for each in statements(run, 1))
        run.leave(0)
        run.run()
        assert run.verify_unlearning(0).answer.verdict == "FORGOTTEN"
    conclusion = fedwitness.verify(tmp_path / "federation", task=Toy)
    assert conclusion.result == "VERIFIED" and "gives the answers that the gateway signed" in conclusion.render()


def test_the_position_goes_back_with_an_erasure_and_the_config_outlasts_it_and_can_be_amended(tmp_path):
    told = []

    class OwnLoop(Toy):
        turns = 0

        def train(self, model, dataset, round):
            self.turns += 1
            told.append((round.position, round.config.pop("rate"), self.first_config["rate"], self.turns))
            model.adapter[0].bias.data += 1

    with simulation(tmp_path, OwnLoop, config={"rate": 1}) as run:
        run.run()
        assert all(each.no_loss and each.no_accuracy for each in statements(run, 1))
        run.leave(0, now=True)
        run.run()
    with simulation(tmp_path, OwnLoop, config={"rate": 0.5}, rounds=3) as run:
        run.run()
    assert (
        told == [(1, 1, 1, 1)] * 3 + [(2, 1, 1, 1)] * 3 + [(1, 1, 1, 1)] * 2 + [(2, 1, 1, 1)] * 2 + [(3, 0.5, 1, 1)] * 2
    )


@pytest.mark.parametrize("unlearning", ["retrain", "rapid_retrain", "federaser"])
def test_an_erased_subjects_records_are_never_read_again_nor_later_ones(tmp_path, unlearning):
    seen = set()

    class Watched(Toy):
        def loss(self, model, batch):
            assert batch["tokens"].dtype == torch.int64 and batch["tokens"][0, 2] == 2999
            seen.update(batch["tokens"][:, 0].tolist())
            return super().loss(model, batch)

    with simulation(tmp_path, Watched, unlearning=unlearning) as run:
        run.run()
        seen.clear()
        run.leave(0, records=[7])
        run.run()
    write_site(tmp_path / "data0", [7.0, "007", 99])
    with simulation(tmp_path, Watched, unlearning=unlearning, rounds=4) as run:
        run.run()
    assert seen == {*range(60), 99} - {7}


def test_another_base_is_refused_and_so_is_training_that_changes_it(tmp_path):
    class OtherBase(Toy):
        def model(self):
            model = super().model()
            model.base.weight.data[5, 5] += 1e-3
            return model

    class Unfreezes(Toy):
        def optimiser(self, model, round):
            return torch.optim.SGD(model.requires_grad_().parameters(), 0.1)

    with simulation(tmp_path, Unfreezes) as run, pytest.raises(BadInput, match="changed a frozen parameter"):
        run.run()
    with pytest.raises(BadInput, match=r"frozen weights .* are not the federation's"):
        simulation(tmp_path, OtherBase)


def test_a_model_is_exported_as_a_file_or_by_its_own_save_pretrained(tmp_path, monkeypatch):
    def export(name, *options):
        words = ["export-model", "--dir", str(run.folder), "-o", str(tmp_path / name), *options]
        return CliRunner().invoke(gateway_cli.main, words).output

    with simulation(tmp_path, f"{toy_task.__file__}:Toy", rounds=1) as run:
        run.run()
        assert "strict=False" in export("file") and "no save_pretrained" in export("folder", "--pretrained")
        exported = safetensors.torch.load_file(tmp_path / "file")
        assert Toy().model().load_state_dict(exported, strict=False) == (["base.weight"], [])

        def save(module, folder):
            safetensors.torch.save_file(module.state_dict(), f"{folder}/all")

        monkeypatch.setattr(torch.nn.Module, "save_pretrained", save, raising=False)
        assert "round 1" in export("folder", "--pretrained")
        saved = safetensors.torch.load_file(tmp_path / "folder" / "all")
        assert all(torch.equal(saved[name], each) for name, each in exported.items())
        monkeypatch.setattr(start, "connected", lambda folder: nullcontext(run.nodes[0].member))
        run.nodes[0].member.folder.keep(start.api.Setup(task=run.loaded_model.code))
        start.export_model(run.nodes[0].member.folder, tmp_path / "from-node", pretrained=True)
        assert (tmp_path / "from-node" / "all").read_bytes() == (tmp_path / "folder" / "all").read_bytes()
        with pytest.raises(BadInput, match="--task"):
            LoadedModel(run.gateway.definition, "cpu")


def test_the_lab_keeps_each_subject_at_one_site_and_scores_the_validation_part(tmp_path, monkeypatch):
    held, enter = [], Simulation.__init__

    def noting(self, folder, settings, sites, **options):
        held.extend({int(item["tokens"][0]) for item in site} for site in sites)
        enter(self, folder, settings, sites, **options)

    monkeypatch.setattr(Simulation, "__init__", noting)
    write_site(write_site(tmp_path / "data", [*range(30)] * 2), range(30), "validation")
    words = ["--dir", tmp_path / "run", "--data", tmp_path / "data", "--task", f"{toy_task.__file__}:Toy", "--json"]
    done = CliRunner().invoke(lab_cli.main, ["simulate", "--sites", "3", *map(str, words)])
    scores = json.loads(done.stdout)["validation_by_round"]
    assert scores["10"]["loss"] < scores["1"]["loss"] and [len(site) for site in held] == [10, 10, 10]


@pytest.mark.parametrize(
    ("figures", "reason"),
    [
        ([(1, 0.9), (3, None), (3, None)], ""),
        ([(None, None), (500, None), (500, None)], ""),
        ([(-1, None), (500, None), (500, None)], ""),
        ([(1, None), (500, None), (500, None)], "from 1 to 500. "),
    ],
)
def test_an_absent_figure_is_not_taken_for_zero_when_deciding_to_pause(tmp_path, figures, reason):
    with simulation(tmp_path, rounds=3) as run:
        for learner in run.learners:
            learner.train = lambda base, own=learner: replace(
                type(own).train(own, base), metrics=Metrics(*figures[own.recipe.position - 1])
            )
        run.run()
        found = pausing.reason_to_pause(run.state, 0)
    assert reason in found and bool(found) == bool(reason)


def test_an_organisation_is_shown_the_config_that_it_is_asked_to_agree_to(tmp_path):
    with simulation(tmp_path, config={"rate": 1}) as run:
        wanted, asked = Settings(task=Toy, config={"rate": 0.5}, rounds=2), []
        run.gateway.store.put(wanted.config_file)
        with closing(run.connect(run.consortium.operator, "admin")) as ledger:
            ledger.submit("amend", wanted.rules().SerializeToString())
        proposals.countersign(run.consortium, asked.append)
    assert 'config would be {"rate": 0.5}' in asked[0]
