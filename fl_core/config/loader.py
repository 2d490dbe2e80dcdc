"""Reads a YAML file of settings as people type it, and explains each mistake by its key."""

import codecs
import difflib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fl_core.base.errors import BadInput
from fl_core.base.spelling import folded

S = TypeVar("S", bound=BaseModel)
MAX_BYTES = 1 << 20
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NOTHING = ("", "null", "Null", "NULL", "~")
_FREE_KEY = "config"  # its contents are the user's own, so no schema says which of them are numbers
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]*)")
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_KINDS = {
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "boolean": "true or false",
    "object": "indented lines such as `rank: 8`",
    "array": "a list in square brackets",
}
_LIMITS = {
    "minimum": "of at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "minItems": "of at least {}",
    "maxItems": "at most {}",
    "maxLength": "of at most {} characters",
}


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text, so that a class called `no` or `010` keeps its name."""

    def __init__(self, typed: str) -> None:
        # Tabs, and the no-break spaces of text copied from a page, look like spaces and count as spaces.
        self._typed, self._spaced = typed, typed.replace("\t", " ").replace("\xa0", " ")
        super().__init__(self._spaced)
        self.name = "this file"

    def construct_scalar(self, node: Any) -> str:
        """Returns a value with the spaces that were typed inside it, since names are fixed at the founding."""
        text = str(super().construct_scalar(node))
        start = self._spaced.find(text, node.start_mark.index, node.end_mark.index)
        return self._typed[start : start + len(text)] if start >= 0 else text

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent) and not isinstance(
            self.anchors.get(self.peek_event().anchor), yaml.ScalarNode
        ):
            raise yaml.YAMLError("an alias may stand only for a single value")  # or a few lines could fill the memory
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {
            key: self._free(value) if key == _FREE_KEY else self.construct_object(value, deep=True)
            for key, value in self._entries(node, lambda key: folded(key).replace(" ", "_")).items()
        }

    def _entries(self, node: yaml.MappingNode, spelt: Callable[[str], str]) -> dict[str, yaml.Node]:
        entries = {}
        for key_node, value_node in node.value:
            key = spelt(str(self.construct_object(key_node)))
            if key in entries:
                raise yaml.YAMLError(f"{key} is given twice, the second time on line {key_node.start_mark.line + 1}")
            entries[key] = value_node
        return entries

    def _free(self, node: yaml.Node) -> Any:
        """Returns a value with its keys as typed. Only what is plainly a number, true, false or null is not text."""
        if isinstance(node, yaml.MappingNode):
            return {key: self._free(value) for key, value in self._entries(node, str).items()}
        if isinstance(node, yaml.SequenceNode):
            return [self._free(each) for each in node.value]
        text = self.construct_scalar(node)
        if getattr(node, "style", None):  # quoted
            return text
        if _NUMBER.fullmatch(text):
            return int(text) if _WHOLE.fullmatch(text) else float(text)
        return None if text in _NOTHING else {"true": True, "false": False}.get(text.lower(), text)


def load_yaml(path: Path, kind: type[S]) -> S:
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MB, so it is no federation.yaml")
    try:
        saved = path.read_bytes()
        given = yaml.load(saved.decode("utf-16" if saved[:2] in _UTF_16_MARKS else "utf-8"), _Loader) or {}
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
        raise BadInput(f"{path} is not valid YAML: {error}") from None
    if not isinstance(given, dict):
        raise BadInput(f"{path} should hold lines such as `rounds: 20`, with a space after the colon")
    return checked(kind, {key: value for key, value in given.items() if value not in (None, *_NOTHING)}, path)


def checked(kind: type[S], given: dict[str, Any], source: object) -> S:
    """Returns the settings, or explains each mistake in them."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        # A list whose items are wrong is also reported as too short.
        first_for_key = {each["loc"][:1]: each for each in reversed(error.errors())}
        raise BadInput(
            f"{source}: " + "; ".join(_explain(kind, each) for each in reversed(first_for_key.values()))
        ) from None


def _explain(kind: type[BaseModel], error: ErrorDetails) -> str:
    key = str(error["loc"][0]) if error["loc"] else ""
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key, kind.model_fields, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(kind.model_fields)}"
        return f"{key} is not a key ({hint})"
    message = error["msg"].removeprefix("Value error, ")
    if key and error["type"] != "value_error":
        message = f"{error['input']!r:.60} is not allowed; give {_allowed(kind.model_json_schema()['properties'][key])}"
    return f"{key}: {message}" if key else message


def _allowed(schema: dict[str, Any]) -> str:
    """Describes the values that a key allows, from its own schema, so that the message cannot drift from the check."""
    schema = schema.get("anyOf", [schema])[0]
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return "one of " + ", ".join(choices)
    limits = " and ".join(words.format(schema[limit]) for limit, words in _LIMITS.items() if limit in schema)
    kind = f"{_KINDS[schema['type']]} {limits}".strip()
    return f"{kind}, each {_allowed(schema['items'])}" if "items" in schema else kind
