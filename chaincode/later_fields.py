"""Refuses fields that the version in force does not have, as a release that ends at that version would.

Such a release drops what it cannot name, and then finds the message not canonically encoded.
"""

from collections.abc import MutableSequence

from google.protobuf.message import Message

from chaincode.versions import Version
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode

# What each signed field of a call's argument holds. A field that came after version 1 needs no entry until version 3.
SIGNED_BODIES: dict[str, type[Message]] = {
    "Approval.ticket": pb.Ticket,
    "Enrolment.by_invite": pb.Claim,
    "Enrolment.by_participant": pb.Claim,
    "Recording.statements": pb.Statement,
    "Filing.notice": pb.Notice,
    "Filing.request": pb.ErasureRequest,
    "Filing.outcome": pb.Outcome,
    "Filing.countersignature": pb.Countersignature,
    "Outcome.answers": pb.Answers,
}


def refuse_later_fields(version: Version, message: Message) -> None:
    """Looks through a message, those inside it, and the bodies of those that are signed."""
    if version.number > 1:  # this release knows no field that version 2 lacks, so `decode` has done the work
        return
    for field, held in message.ListFields():
        name = f"{message.DESCRIPTOR.name}.{field.name}"
        values = held if isinstance(held, MutableSequence) else [held]
        if max([field.number, *(values if field.enum_type else [])]) >= version.fields_below:
            raise Refused(
                f"this {name} needs later rules than version {version.number}, which this federation runs; "
                "its organisations can agree to them with `fl-org upgrade`"
            )
        if field.message_type:
            for value in values:
                refuse_later_fields(
                    version, decode(SIGNED_BODIES[name], value.body) if name in SIGNED_BODIES else value
                )
