"""The papers' baselines, adversaries and studies one by one, and three of their experiments in small."""

import copy
import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from support.simulated import sites

from chaincode.federation_yaml import Settings
from fedwitness.lab.cli import main
from fedwitness.lab.data import sample
from fedwitness.lab.experiments.papers import (
    adversaries,
    gradcam,
    membership_inference,
    metrics,
    published,
    trial_spec,
    trial_store,
)
from fedwitness.lab.experiments.papers import cli as papers
from fedwitness.lab.experiments.papers.latencies import TASKS
from fedwitness.lab.experiments.papers.scales import SCALES
from fedwitness.lab.experiments.papers.sites import method_for
from fedwitness.lab.experiments.papers.tables import EXHIBITS
from fedwitness.lab.experiments.papers.trial_spec import BOOSTED, Case
from fl_nodes.ml import models, training_loop
from fl_nodes.ml.descent import norm
from fl_nodes.ml.recipe import Recipe
from fl_nodes.watermark import Pace
from fl_nodes.watermark.a2e.adversarial import pgd

RECIPE = Recipe(epochs=3, batch_size=32, learning_rate=0.03, momentum=0.9)


def untrained(name="mlp"):
    return models.build(name, (1, 28, 28), 10, seed=0)


@pytest.fixture(scope="module")
def trained():
    training_loop.train(module := untrained(), sites()[1], RECIPE, seed=0)
    return module


def accuracy(module):
    return training_loop.evaluate(module, sites()[2]).accuracy


def distance(first, second):
    return float(norm([a - b for a, b in zip(first.parameters(), second.parameters(), strict=True)]).detach())


def taught(name, module):
    """The baseline's probes, and the model after its update."""
    method, examples = method_for(Case(watermark=name), Settings(), epochs=30), sites()[0].subset(slice(300))
    probes, before = method.probes(module, examples, seed=0), models.weights_of(module)
    still = {name: np.zeros_like(each) for name, each in before.items()}
    update = method.update(module, examples, probes, [], still, pace=Pace(1, 1), seed=0)
    models.load_weights(after := untrained(), {name: before[name] + update[name] for name in before})
    return probes, after


def share_right(module, probes):
    return (training_loop.predict(module, probes.inputs) == probes.labels).mean()


def test_own_data_baseline_asks_about_the_records_and_teaches_nothing_more(trained):
    probes, after = taught("own-data", trained)
    assert np.array_equal(probes.inputs, sites()[0].batch(slice(300))[0]) and distance(trained, after) == 0


def test_backdoor_sends_unseen_inputs_with_its_trigger_to_the_target(trained):
    probes, after = taught("backdoor", trained)
    triggered = sites()[2].batch(slice(200))[0]
    triggered[..., -5:, -5:] = 1
    before, now = (
        (training_loop.predict(each, triggered.numpy()) == probes.labels[0]).mean() for each in (trained, after)
    )
    assert before < 0.25 and now > 0.8 and accuracy(after) > 0.65


def test_erroneous_memory_learns_the_records_that_the_model_had_wrong(trained):
    probes, after = taught("erroneous-memory", trained)
    assert share_right(trained, probes) == 0 and share_right(after, probes) > 0.6


def test_no_real_node_can_be_told_to_plant_a_backdoor():
    with pytest.raises(ValueError, match="watermark"):
        Settings(watermark="backdoor")


def attacked(name, module):
    means = adversaries.ServerResources(sites()[0], RECIPE, models.weights_of(untrained()), seed=0)
    adversaries.ADVERSARIES[name](changed := copy.deepcopy(module), means)
    assert accuracy(changed) > 0.6
    return changed


def test_fine_tuning_fits_the_servers_examples(trained):
    before, after = (
        training_loop.evaluate(each, sites()[0]).loss for each in (trained, attacked("fine-tuning", trained))
    )
    assert after < 0.9 * before


def test_pruning_zeroes_the_smaller_half_of_each_layer(trained):
    before, after = trained.hidden.weight.detach(), attacked("pruning", trained).hidden.weight.detach()
    assert float((after == 0).float().mean()) == pytest.approx(0.5, abs=0.001)
    assert before[after == 0].abs().max() <= before[after != 0].abs().min()


def test_distilled_student_copies_even_the_teachers_mistakes(trained):
    inputs, labels = sites()[2].batch(slice(None))
    teacher, student = (each(inputs).argmax(1) for each in (trained, attacked("distillation", trained)))
    assert (student == teacher)[teacher != labels].float().mean() > 0.6


def test_adversarial_training_resists_the_attack(trained):
    inputs, labels = sites()[2].batch(slice(300))
    before, after = (
        (each(pgd(each, inputs, labels, 0.1)).argmax(1) == labels).float().mean()
        for each in (trained, attacked("adversarial training", trained))
    )
    assert after > before + 0.05


def test_noise_has_the_stated_size(trained):
    before, after = trained.hidden.weight.detach(), attacked("noise", trained).hidden.weight.detach()
    assert float((after - before).std() / before.std()) == pytest.approx(adversaries.NOISE, rel=0.02)


def test_membership_inference_finds_overfitting_and_nothing_else(trained):
    members = sites()[0].subset(slice(200))
    others = membership_inference.alike(sites()[2], members)
    assert torch.equal(others.labels.bincount(), members.labels.bincount())
    training_loop.train(overfitted := untrained(), members, Recipe(60, 32, 0.03, 0.9), seed=0)
    innocent, guilty = (
        membership_inference.attack_accuracy(
            [(membership_inference.confidences(each, members), membership_inference.confidences(each, others))], 0
        )
        for each in (trained, overfitted)
    )
    assert abs(innocent - 0.5) < 0.07 and guilty > 0.6


@pytest.mark.parametrize("name", ["lenet5", "mlp"])
def test_heat_map_lies_where_the_model_looks(name):
    inputs, labels = torch.zeros(200, 1, 28, 28), torch.arange(200) % 2
    inputs[labels == 1, :, 4:12, 4:12] = 1
    module = models.build(name, (1, 28, 28), 2, seed=0)
    training_loop.train(module, membership_inference.Examples(inputs, labels), Recipe(10, 32, 0.03, 0.9), seed=0)
    maps = gradcam.heat_maps(module, inputs[1:2], labels[1:2])
    assert maps[0, :14, :14].mean() > 1.1 * maps[0, 14:, 14:].mean()
    assert gradcam.likeness(maps, maps) == pytest.approx(1) and gradcam.likeness(maps, maps.flip(1, 2)) < 0.2


def test_table_2_is_copied_as_printed_and_our_tp_is_the_papers():
    names = {"BL1": "own-data", "BL2": "backdoor", "BL3": "erroneous-memory"}
    with (Path(__file__).parents[2] / "samples" / "a2e-table2.csv").open() as file:
        rows = list(csv.DictReader(line for line in file if not line.startswith("#")))
    order, agreeing = list(dict.fromkeys(row["dataset"] for row in rows)), 0
    for row in rows:
        cell = published.TABLE_2[names.get(row["method"][:3], "a2e")][order.index(row["dataset"])]
        before, *after = (float(word.strip(":")) for word in cell.split() if word != "/")
        wanted = [float(row[key]) for key in ("p_a", "p_0", "printed_tp")]
        assert [before, *(after[:2] if row["unlearning"] == "retrain" else after[2:])] == pytest.approx(
            wanted, abs=0.005
        )
        agreeing += abs(metrics.true_positive(*wanted[:2]) - wanted[2]) < 0.0002
    assert agreeing == 46


def test_commands_name_every_exhibit_adversary_and_watermark():
    assert [command.name for command in papers.COMMANDS] == [*EXHIBITS, *TASKS, "all"]
    assert tuple(adversaries.ADVERSARIES) == trial_spec.ADVERSARIES
    used = {row.watermark for exhibit in EXHIBITS.values() for row in exhibit.rows(SCALES["small"])}
    assert used == {*trial_spec.WATERMARKS, *trial_spec.BASELINES}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("reproduced")


def reproduce(name, out, *more, status=0):
    done = CliRunner().invoke(main, ["reproduce", name, "--scale", "quick", "--seed", "0", "-o", str(out), *more])
    assert done.exit_code == status, done.output
    return done


def numbers(out, name):
    with (out / f"{name}.csv").open() as file:
        return {(row[1], row[2], row[3]): float(row[4]) for row in list(csv.reader(file))[1:]}


def test_table_2_runs_whole_carries_on_and_feeds_the_studies(out):
    first = reproduce("table-2", out)
    assert "trial 6 of 6" in first.stderr and "not run" not in first.stdout
    found = numbers(out, "table-2")
    assert found["", "default", "Pa"] > 0.7 and found["", BOOSTED, "Pa"] > found["", BOOSTED, "P0, retrain"] + 0.3
    again = reproduce("table-2", out)
    assert "trial 1" not in again.stderr and again.stdout == first.stdout

    for name in ("table-3", "table-4", "table-7", "figure-5", "figure-7"):
        done = reproduce(name, out)
        assert "trial 1" not in done.stderr and "not run" not in done.stdout
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    laundering = [line for line in reproduce("figure-8", out).stdout.splitlines() if "; alone" in line]
    assert len(laundering) == 15 and all(line.endswith(" N |") for line in laundering)


def test_figure_9_runs_whole_and_colluders_cannot_acquit_doing_nothing(out):
    assert "not run" not in reproduce("figure-9", out).stdout
    assert 0 < numbers(out, "figure-9")["3 colluders", "default", "similarity"] < 0.95
    book = trial_store.TrialStore(out, "fashion-mnist", sample.FOLDER, SCALES["quick"], 0, "cpu")
    servers = book.saved(Case(watermark="default", colluders=3)).leavers[0].servers
    assert servers["nothing"].verdict == "NOT FORGOTTEN" != servers["retrain"].verdict


def test_mpfl_figure_3_runs_whole(out):
    assert "| 30 |" in reproduce("mpfl-figure-3", out).stdout
    with (out / "mpfl-figure-3.csv").open() as file:
        assert len([row for row in csv.DictReader(file) if float(row["seconds"]) > 0]) == 10


def test_six_leavers_in_a_row_are_each_excluded(out):
    book = trial_store.TrialStore(out, "fashion-mnist", sample.FOLDER, SCALES["quick"], 0, "cpu")
    book.run(case := Case(watermark=BOOSTED, in_a_row=6, servers=("retrain",)))
    leavers = book.saved(case).leavers
    assert len({left.site for left in leavers}) == 6
    assert {left.servers["retrain"].verdict for left in leavers} == {"EXCLUDED BY LINEAGE"}


def test_trials_that_are_missing_are_shown_as_not_run(tmp_path):
    shown = reproduce("all", tmp_path, "--no-run").stdout
    assert shown.count("### ") == 21 and "| default | not run |" in shown


@pytest.mark.parametrize(("given", "told"), [("imagenet=.", "NAME=PATH"), ("mnist", "NAME=PATH"), ("mnist=x", "exist")])
def test_unknown_data_is_refused(tmp_path, given, told):
    assert told in reproduce("table-2", tmp_path, "--data", given, status=2).output
