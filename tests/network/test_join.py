"""What an organisation refuses to join or to sign. No server of Fabric's is started."""

import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

from fl_core.base.errors import BadInput, Failed
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.blocks import header_hash
from fl_core.ledger.protocol.genesis import channel_config, genesis_block
from fl_core.ledger.validation.channel import Channel
from fl_core.messages import armour
from fl_core.messages.generated.audit_pb2 import AuditorInvite
from fl_core.messages.generated.node_pb2 import Invite
from fl_core.messages.generated.organisations_pb2 import Founding, InviteTicket
from fl_core.messages.signing import encode
from fl_core.store.api import open_store
from gateway import cli as gateway_cli
from gateway.federation.folder import Home
from gateway.federation.invites import command, sites
from gateway.federation.invites.approvals import countersign
from network.cli import down, up
from network.org import cards, cli, join_founding
from network.org.cards import InitOptions

OPERATOR, HOSPITAL, LAB = (
    InitOptions(name, "127.0.0.1", name == "Operator") for name in ("Operator", "Hospital", "Lab")
)


@pytest.fixture(scope="module")
def made(tmp_path_factory, s3):
    """Three organisations' folders, and the operator's founding."""
    folder = tmp_path_factory.mktemp("ceremony")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3.environment.items():
            patch.setenv(name, value)
        for wishes in (OPERATOR, HOSPITAL, LAB):
            armour.save(folder / f"{wishes.name}.card", cards.init(folder / wishes.name, wishes))
        files = [folder / "Hospital.card", folder / "Lab.card"]
        armour.save(
            folder / "founding", join_founding.propose(folder / "Operator", files, None, s3.new_bucket(), None, print)
        )
        yield folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "copy")


def invoke(command, folder, *words):
    return CliRunner().invoke(command, [*map(str, words), "--dir", str(folder)])


def with_genesis(founding, config):
    genesis = genesis_block(config)
    founding.genesis_block, founding.charter.genesis = genesis.SerializeToString(), header_hash(genesis.header)


def config_of(founding):
    return channel_config([card.member for card in founding.cards], [founding.cards[0].ordering])


def lets_a_majority_govern(founding):
    config = config_of(founding)
    config.channel_group.groups["Application"].policies["Admins"].CopyFrom(config.channel_group.policies["Admins"])
    with_genesis(founding, config)


def swaps_our_authority(founding):
    founding.cards[1].member.root = founding.cards[0].member.root
    with_genesis(founding, config_of(founding))


def swaps_our_key_in_the_charter(founding):
    founding.charter.organisations[1].key = bytes(32)


def leaves_one_out_of_the_charter(founding):
    del founding.charter.organisations[2]


def names_another_ledger(founding):
    founding.charter.genesis = bytes(32)


def pins_another_configuration(founding):
    founding.charter.configuration = bytes(32)


def has_rules_out_of_range(founding):
    founding.charter.rules.alpha_ppm = 900_000


def names_a_model_that_is_none(founding):
    founding.charter.initial_model = founding.charter.definition


@pytest.mark.parametrize(
    "spoil",
    [
        lets_a_majority_govern,
        swaps_our_authority,
        swaps_our_key_in_the_charter,
        leaves_one_out_of_the_charter,
        names_another_ledger,
        pins_another_configuration,
        has_rules_out_of_range,
        names_a_model_that_is_none,
    ],
)
def test_a_founding_is_refused_before_anyone_is_asked_if_it(folder, spoil):
    founding, before = armour.load(folder / "founding", Founding), sorted((folder / "Hospital").rglob("*"))
    spoil(founding)
    armour.save(folder / "founding", founding)
    with pytest.raises(Failed):
        join_founding.accept(folder / "Hospital", folder / "founding", None, pytest.fail)
    assert sorted((folder / "Hospital").rglob("*")) == before


def test_every_term_is_shown_and_joining_twice_changes_nothing(folder):
    shown = []
    founding = join_founding.accept(folder / "Hospital", folder / "founding", None, shown.append)
    assert join_founding.accept(folder / "Hospital", folder / "founding", None, pytest.fail) == founding
    assert all(f"\n  {field.name}: " in shown[0] for field in founding.charter.rules.DESCRIPTOR.fields)
    assert "aggregation: fedavg" in shown[0] and "Lab: peer 127.0.0.1:" in shown[0]
    files = [folder / "Lab.card", folder / "Hospital.card"]
    assert join_founding.propose(folder / "Operator", files, None, None, None, pytest.fail) == founding
    with pytest.raises(BadInput, match="already joined another"):
        join_founding.propose(folder / "Operator", files[:1], None, None, None, pytest.fail)


def test_one_organisation_cannot_move_the_store_or_change_its_name(folder):
    founding = join_founding.accept(folder / "Hospital", folder / "founding", None, print)
    for words in (["--store", "folder"], ["--public-name", "localhost"]):
        refused = invoke(up, folder / "Hospital", *words)
        assert refused.exit_code == 2 and "cannot" in refused.stderr
    assert invoke(down, folder / "Hospital", "--delete", "--yes").exit_code == 0
    assert open_store(folder / "Operator").has(founding.charter.initial_model)


@pytest.mark.parametrize(
    ("others", "said"),
    [
        ([], "2 to 16"),
        ([HOSPITAL, replace(LAB, name="hospital")], "same name"),
        ([replace(LAB, name="OperatorOrdering")], "same name"),
        ([replace(LAB, operator=True)], "exactly one"),
        ([replace(LAB, public_name="lab.invalid")], "loopback"),
        ([replace(LAB, first_port=7051), replace(HOSPITAL, first_port=7051)], "same address"),
    ],
)
def test_cards_that_make_no_federation_are_refused(tmp_path, others, said):
    made = [cards.init(tmp_path / str(number), wishes) for number, wishes in enumerate([OPERATOR, *others])]
    with pytest.raises(BadInput, match=said):
        cards.check_together(made)


def test_an_orderer_from_each_of_four_organisations_makes_it_bft(tmp_path):
    wishes = [OPERATOR, HOSPITAL, LAB, replace(LAB, name="Clinic")]
    made = [cards.init(tmp_path / each.name, replace(each, orderers=1)) for each in wishes]
    cards.check_together(made)
    channel = Channel("any", channel_config([card.member for card in made], [card.ordering for card in made]))
    orderers = [
        channel.member(
            Consortium(tmp_path / each.name, "fabric", (), (), {f"{each.name}Ordering": b""})
            .identity(f"{each.name}Ordering", "orderer")
            .creator
        )
        for each in wishes
    ]
    signed = channel.policy("/Channel/Orderer/BlockValidation")
    assert signed(orderers[1:]) and not signed(orderers[:2])


def test_a_slip_with_init_costs_nothing(tmp_path):
    card, folder = tmp_path / "Lab.card", tmp_path / "lab"
    for name, host in [
        ("St Mary's", "localhost"),
        ("../Lab", "localhost"),
        ("Lab", "localhost:7051"),
        ("Lab", "0.0.0.0"),
    ]:
        assert invoke(cli.main, folder, "init", name, "--public-name", host, "-o", card).exit_code == 2
    assert not folder.exists()
    first, again = (invoke(cli.main, folder, "init", "Lab", "--public-name", "LocalHost.", "-o", card) for _ in "12")
    assert first.exit_code == 0 and again.stdout == first.stdout
    assert "differently" in invoke(cli.main, folder, "init", "Clinic", "--public-name", "localhost").stderr
    assert "`fl-org join` comes first" in invoke(up, folder).stderr
    assert invoke(down, folder, "--delete", "--yes").exit_code == 0 and not folder.exists()


@pytest.fixture
def founded(folder):
    for name in ("Hospital", "Lab"):
        founding = join_founding.accept(folder / name, folder / "founding", None, print)
    operator, hospital, lab = (Consortium.load(folder / name) for name in ("Operator", "Hospital", "Lab"))
    for each in (operator, hospital, lab):  # as if the ledger had it
        Home(each.folder).folder.mkdir(exist_ok=True)
        Home(each.folder).charter.write_bytes(encode(founding.charter))
    return operator, hospital, lab


def finished(consortium, ticket, kind=Invite):
    approval, output = (consortium.folder.parent / name for name in ("site.approval", "site.invite"))
    armour.save(approval, ticket)
    output.unlink(missing_ok=True)
    command.finish_invite(consortium.folder, output, approval)
    return armour.load(output, kind)


def test_updates_for_an_auditor_take_a_second_signature_that_was_given_for_just_that(founded, tmp_path):
    operator, hospital, lab = founded
    command.invite_auditor(hospital.folder, tmp_path / "auditor.ticket", 1, True, None)
    ticket = armour.load(tmp_path / "auditor.ticket", InviteTicket)
    with pytest.raises(BadInput, match="still needs"):
        finished(hospital, ticket)
    approval = countersign(lab, ticket)
    invite = finished(hospital, approval, AuditorInvite)
    assert [each.organisation for each in invite.approvals] == ["Hospital", "Lab"]
    assert invite.key not in encode(approval)
    ticket.for_auditor = False  # so that the other is asked about a site
    with pytest.raises(Failed, match="signature"):
        countersign(operator, ticket)


@pytest.mark.parametrize("main", [gateway_cli.main, cli.main])
def test_a_ticket_is_never_written_under_the_name_of_an_invite(founded, tmp_path, main):
    done = invoke(main, founded[0].folder, "invite", "-o", tmp_path / "site.invite")
    assert done.exit_code == 2 and "-o site.ticket" in done.stderr and not (tmp_path / "site.invite").exists()
    assert "fl-org countersign" in invoke(main, founded[0].folder, "invite", "-o", tmp_path / "site.ticket").stdout


def test_the_operator_cannot_move_the_store_that_all_share(founded):
    done = invoke(gateway_cli.main, founded[0].folder, "serve", "--store", "folder")
    assert done.exit_code == 2 and "cannot move" in done.stderr


def test_a_ticket_becomes_an_invite_only_with_a_second_signature_and_only_once(founded, tmp_path):
    operator, hospital, lab = founded
    command.invite_site(hospital.folder, tmp_path / "site.ticket", 1)
    ticket = armour.load(tmp_path / "site.ticket", InviteTicket)
    for refuse, consortium, said in [
        (finished, hospital, "still needs"),
        (countersign, hospital, "signed that ticket already"),
        (countersign, lab, "send this ticket to Operator"),
    ]:
        with pytest.raises(BadInput, match=said):
            refuse(consortium, ticket)
    approval = countersign(operator, ticket)
    with pytest.raises(BadInput, match="not begun in this folder"):
        finished(operator, approval)
    invite = finished(hospital, approval)
    assert invite.secret not in encode(approval)
    with pytest.raises(BadInput, match="already"):
        finished(hospital, approval)

    ticket.approvals[0].organisation = "Lab"
    with pytest.raises(Failed, match="signature"):
        countersign(operator, ticket)
    with pytest.raises(Failed, match="expired"):
        countersign(lab, sites.draft(operator, -1)[0])
