"""The A2E paper's Algorithm 1: its attacks, its options, and what the ledger makes of a mark without controls."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.auditing import audit
from support.simulated import simulated, sites

from chaincode.federation_yaml import Settings, load
from chaincode.verdict_text import explain
from chaincode.watermark import hypothesis_test
from fedwitness.lab.simulation.federation import Simulation
from fl_core.base.errors import BadInput
from fl_core.ledger.contract_api import Refused
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_nodes.commands import leave, verify_unlearning
from fl_nodes.data import Examples
from fl_nodes.journal import NodeFolder
from fl_nodes.ml import models, training_loop
from fl_nodes.ml.classifier import Classifying
from fl_nodes.ml.recipe import Recipe
from fl_nodes.watermark import CannotMark, Pace, RecordProbes
from fl_nodes.watermark.a2e.adversarial import ATTACKS
from fl_nodes.watermark.a2e.algorithm import FEWEST_PROBES, AlgorithmOne

RECIPE = Recipe(epochs=3, batch_size=32, learning_rate=0.03, momentum=0.9)
PACE = Pace(0.25, 16)


def method(**keys):
    return AlgorithmOne(Settings(watermark="a2e", **{"a2e_epochs": 10, **keys}).definition())


@pytest.fixture(scope="module")
def site():
    module, examples = models.build("mlp", (1, 28, 28), 10, seed=0), sites()[0].subset(slice(300))
    training_loop.train(module, sites()[1], RECIPE, seed=0)
    return module, examples


@pytest.fixture(scope="module")
def probes(site):
    return method().probes(*site, seed=0)


@pytest.fixture(scope="module")
def ordinary(site):
    module, examples = site
    before = models.weights_of(module)
    training_loop.train(module, examples, replace(RECIPE, epochs=1), seed=0)
    after = models.weights_of(module)
    models.load_weights(module, before)
    return {name: after[name] - before[name] for name in before}


def marked(site, probes, ordinary, **keys):
    return method(**keys).update(*site, probes, [], ordinary, pace=PACE, seed=0)


def share_right(module, update, probes):
    moved = models.build("mlp", (1, 28, 28), 10)
    models.load_weights(moved, {name: each + update[name] for name, each in models.weights_of(module).items()})
    return (training_loop.predict(moved, probes.inputs) == probes.labels).mean()


@pytest.mark.parametrize("name", ATTACKS)
def test_attack_fools_the_model_with_a_small_change(site, name):
    module, examples = site
    inputs, labels = examples.batch(slice(100))
    with models.seeded(torch.device("cpu"), 0):
        made = ATTACKS[name](module, inputs, labels, 0.1)
    assert (module(inputs).argmax(1) == labels).float().mean() > 0.7
    assert (module(made).argmax(1) == labels).float().mean() < 0.3
    assert made.min() >= 0 and made.max() <= 1
    if name == "cw":
        assert (made - inputs).flatten(1).norm(dim=1).median() < 0.1 * 28  # nearer than the others may go
    else:
        assert (made - inputs).abs().max() <= 0.1 + 1e-6


def test_probes_are_all_wrong_until_adversarial_training_puts_them_right(site, probes, ordinary):
    assert probes.uncontrolled and len(probes.labels) >= FEWEST_PROBES
    assert RecordProbes.from_bytes(probes.to_bytes()).to_bytes() == probes.to_bytes()
    assert not (training_loop.predict(site[0], probes.inputs) == probes.labels).any()
    assert share_right(site[0], marked(site, probes, ordinary, a2e_epochs=40), probes) > 0.9
    assert share_right(site[0], ordinary, probes) < 0.3


def test_boost_multiplies_the_same_update(site, probes, ordinary):
    plain, boosted = marked(site, probes, ordinary), marked(site, probes, ordinary, a2e_boost=True)
    for name in plain:
        np.testing.assert_allclose(boosted[name], PACE.gain * plain[name], rtol=1e-5)


def test_masking_moves_only_the_weights_that_ordinary_training_moves_least(site, probes, ordinary):
    update = marked(site, probes, ordinary, a2e_mask=0.9, a2e_epochs=30)
    usual, moved = (np.concatenate([np.abs(each[name]).ravel() for name in ordinary]) for each in (ordinary, update))
    assert usual[moved > 0].max() <= np.quantile(usual[usual > 0], 0.1001)
    assert share_right(site[0], update, probes) > 0.05


def test_private_marking_bounds_what_one_record_can_change(site, probes, ordinary):
    module, examples = site
    inputs, labels = examples.batch(slice(20))
    loud = inputs.clone()
    loud[0] *= 1000

    def influence(**keys):
        one_step = method(a2e_epochs=1, batch_size=1000, **keys)
        first, second = (
            one_step.update(module, Examples(each, labels.roll(1)), probes, [], ordinary, pace=PACE, seed=0)
            for each in (inputs, loud)
        )
        return np.sqrt(sum(((first[name] - second[name]) ** 2).sum() for name in first))

    bound = 0.01 * 2 * 5 / (20 + len(probes.labels))  # the rate, times twice the clipping norm, over the batch
    assert influence(a2e_noise=1) <= 1.001 * bound < influence() / 10


def test_private_marking_adds_noise_of_the_stated_size(site, probes, ordinary):
    quiet, noisy = (marked(site, probes, ordinary, a2e_epochs=1, batch_size=1000, a2e_noise=each) for each in (1, 3))
    deviation = (noisy["hidden.weight"] - quiet["hidden.weight"]).std()
    assert deviation == pytest.approx(0.01 * 2 * 5 / (300 + len(probes.labels)), rel=0.02)


def test_model_that_cannot_be_fooled_gives_no_watermark(site):
    module, examples = models.build("mlp", (1, 28, 28), 10, seed=0), site[1]
    module.head.bias.data[1] = 1000
    with pytest.raises(CannotMark, match="fooled the model on 0 inputs"):
        method().probes(module, examples.subset((examples.labels == 1).nonzero()[:, 0]), seed=0)


@pytest.mark.parametrize(("model", "shape"), [("lenet5", (3, 16, 16)), ("lstm", (8, 12)), ("mlp", (6,))])
def test_every_shape_of_input_can_be_marked(model, shape):
    module = models.build(model, shape, 3, seed=0)
    examples = Examples(torch.randn(40, *shape, generator=torch.Generator().manual_seed(0)), torch.arange(40) % 3)
    made = method().probes(module, examples, seed=0)
    assert made.inputs.shape[1:] == shape
    assert not (training_loop.predict(module, made.inputs) == made.labels).any()


@pytest.mark.parametrize(("model", "shape"), [("lenet5", (1, 16, 16)), ("lstm", (8, 8))])
def test_noise_layer_follows_the_first_layer_in_training_only(model, shape):
    module = models.build(model, shape, 3, seed=0)
    examples, first = Examples(torch.zeros(64, *shape), torch.arange(64) % 3), next(module.children())
    spreads = []

    def watch(loaded_model, inputs, labels):
        outputs = first(inputs)
        spreads.append(float((outputs[0] if model == "lstm" else outputs).detach().std(dim=0).mean()))
        return loaded_model(inputs).sum() * 0

    training_loop.take_steps(module, examples, replace(RECIPE, epochs=1, noise=0.5), seed=0, task=Classifying(watch))
    watch(module, examples.inputs, None)
    assert spreads == pytest.approx([0.5, 0.5, 0], abs=0.02)


def test_key_of_algorithm_1_is_refused_under_the_default_watermark(tmp_path):
    (path := tmp_path / "federation.yaml").write_text("a2e_attack: PGD\n")
    with pytest.raises(BadInput, match="a2e_attack: it is for `watermark: a2e`"):
        load(path)
    path.write_text("Watermark: A2E\na2e_attack: PGD\na2e_boost: Yes\npixel_noise: 0,01\n")
    definition = load(path).definition()
    assert (definition.a2e_attack, definition.a2e_boost, definition.pixel_noise) == ("pgd", True, 0.01)


@pytest.fixture(scope="module")
def requested(tmp_path_factory):
    """A federation in which site 0 has marked and asked to be erased."""
    folder = tmp_path_factory.mktemp("a2e") / "federation"
    keys = {"watermark": "a2e", "a2e_epochs": 40, "a2e_boost": True, "pixel_noise": 0.01}
    with simulated(folder, size=400, rounds=3, **keys) as simulation:
        simulation.run()
        simulation.leave(0)
        simulation.run(lambda: simulation.request_of(0) is not None, unlearn=False)
        assert simulation.learners[1].recipe.noise == 0.01
    return folder


def test_retraining_gets_theorem_1s_confidence_and_a_verdict_by_lineage(requested, tmp_path):
    with simulated(folder := tmp_path / "copy", size=400, copy_of=requested) as simulation:
        simulation.run()
        checked = simulation.verify_unlearning(0)
        reply = checked.view.reply
        outcome = pb.Outcome.FromString(simulation.state.outcomes[reply.request.id].body)
        assert {*outcome.labels, *hypothesis_test.read_answers(simulation.state, outcome).labels} <= {0, 1}
        armour.save(tmp_path / "probes", verify_unlearning.probe_file(simulation.nodes[0].member.folder.erasure()))
    assert "answers are the model's own" in audit("recheck", "--probes", tmp_path / "probes", "--dir", folder)
    mark, test = reply.request.mark, reply.request.test
    assert mark.uncontrolled and hypothesis_test.gap(mark.counts, mark.pairs) >= 0.8
    assert test.counts.marks_right < mark.pairs / 2 and test.confidence > 0.99
    assert (reply.verdict.kind, test.doubt) == (pb.Verdict.EXCLUDED_BY_LINEAGE, pb.Test.NO_CONTROLS)
    told = "\n".join(explain(checked.answer))
    assert "Theorem 1 confidence" in told and "Fisher" not in told
    audit("verify", "--all", "--dir", folder)
    audit("report", "--dir", folder, "-o", page := tmp_path / "report.html")
    assert "kept none back as controls" in page.read_text() and "Fisher" not in page.read_text()


def test_doing_nothing_is_not_forgotten_whatever_the_marks_say(requested, tmp_path):
    with simulated(tmp_path / "copy", size=400, copy_of=requested) as simulation:
        simulation.gateway.submit("declare_done", pb.RequestId(request=simulation.request_of(0).id))
        reply = simulation.verify_unlearning(0).view.reply
    assert (reply.verdict.kind, reply.verdict.finding) == (pb.Verdict.NOT_FORGOTTEN, pb.UNCLEAR)
    assert reply.request.test.confidence < 0.01


@pytest.mark.parametrize("fault", [{"references": 1}, {"counts": pb.Counts(controls_right=1)}, {"pairs": 0}])
def test_mark_without_controls_may_claim_none(requested, fault):
    with closing(Simulation(requested, None, sites(3, 400))) as simulation:
        request = simulation.request_of(0)
        fields = {field.name: value for field, value in request.mark.ListFields()}
        with pytest.raises(Refused, match="without controls"):
            hypothesis_test.check_mark(simulation.state, request.participant, pb.Mark(**fields | fault))


def test_site_is_told_that_its_records_will_be_shown_before_it_is_asked(requested):
    def decline(question):
        raise KeyboardInterrupt

    for seconds, expected in ((60, [leave.SHOWS_RECORDS]), (0, [])):
        with closing(NodeFolder(requested / "sites" / "site2")) as folder, pytest.raises(KeyboardInterrupt):
            leave.leave(folder, None, seconds, None, decline, (said := []).append)
        assert said == expected


def test_marking_that_would_take_days_ends_with_its_time_limit(tmp_path):
    with simulated(tmp_path, size=400, rounds=2, watermark="a2e", a2e_epochs=1_000_000) as simulation:
        simulation.run()
        folder = simulation.nodes[0].member.folder
        leave.begin_erasure(folder, set(), marking_seconds=5, offline=False, time_ms=simulation.clock())
        simulation.leave(0)
        simulation.run()
        assert folder.erasure().progress.shortfall == "the time for marking is over"
        assert simulation.verify_unlearning(0).view.reply.verdict.kind == pb.Verdict.EXCLUDED_BY_LINEAGE
