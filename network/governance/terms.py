"""Words a charter and its rules for an administrator who is to agree. Others wrote them, so all is made printable."""

import hashlib
from typing import Any

from google.protobuf.message import Message

from fl_core.base.text import printable
from fl_core.messages.generated.organisations_pb2 import Card
from fl_core.messages.generated.records_pb2 import Definition, Rules
from fl_core.messages.signing import encode

_MOST_ITEMS = 12
_WHEN_UNSET = {
    "participants_per_round": "everyone",
    "quorum": "everyone",
    "max_round_seconds": "the default",
    "keep_rounds": "all",
    "config": "none",
}


def fingerprint(card: Card) -> str:
    digest = hashlib.sha256(encode(card)).hexdigest()
    return "-".join(digest[start : start + 4] for start in range(0, 32, 4))


def rule_changes(old: Rules, new: Rules) -> str:
    before, after = _spelt(old), _spelt(new)
    return ", ".join(f"{key} from {before[key]} to {after[key]}" for key in before if before[key] != after[key])


def terms(definition: Definition, rules: Rules) -> list[str]:
    """Lists every rule and every field that the definition sets, so that a field added later is shown too."""
    shown = {field.name: _value(field, value) for field, value in definition.ListFields()}
    shown |= {"model": printable(definition.model) or "each site's own code"} | _spelt(rules)
    return [f"{key}: {value}" for key, value in shown.items() if key not in ("salt", "tensors")]


def _spelt(message: Message) -> dict[str, str]:
    return {field.name: _value(field, getattr(message, field.name)) for field in message.DESCRIPTOR.fields}


def _value(field: Any, value: Any) -> str:
    if field.name in _WHEN_UNSET and not value:
        return _WHEN_UNSET[field.name]
    if field.enum_type and isinstance(value, int) and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name.lower()
    if isinstance(value, bytes):
        return printable(value.decode(errors="replace")) if field.name == "first_config" else value.hex()
    if isinstance(value, Message):
        return "; ".join(f"{inner.name} {_value(inner, held)}" for inner, held in value.ListFields()) or "none"
    if field.label == field.LABEL_REPEATED:
        items = [printable(str(item)) for item in value]
        more = f" and {len(items) - _MOST_ITEMS:,} more" if len(items) > _MOST_ITEMS else ""
        return f"[{', '.join(items[:_MOST_ITEMS])}{more}]"
    return printable(str(value))
