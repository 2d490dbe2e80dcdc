"""federation.yaml: its keys, their defaults and limits. A mistake is refused by key."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from wire.errors import BadInput
from wire.records_pb2 import Definition, Rules

MAX_BYTES = 1 << 20
MAX_CLASSES = 100_000
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def _class_names(value: Any) -> Any:
    if isinstance(value, int | str):
        if not str(value).isdecimal() or int(value) > MAX_CLASSES:
            raise ValueError(f"give a list of names, such as [normal, pneumonia], or a count up to {MAX_CLASSES}")
        return [str(index) for index in range(int(value))]
    if isinstance(value, list) and len({str(name).casefold() for name in value}) < len(value):
        raise ValueError("a class is listed twice")
    return value


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    name: Annotated[str, Field(min_length=1, max_length=200)] = "fashion-mnist"
    model: Annotated[Literal["mlp", "lenet5"], Lowered] = "mlp"
    input_shape: Annotated[tuple[Count, ...], Field(min_length=1, max_length=5)] = (1, 28, 28)
    classes: Annotated[tuple[str, ...], Field(min_length=2), BeforeValidator(_class_names)] = tuple("0123456789")
    epochs: Count = 1
    batch_size: Count = 32
    learning_rate: Annotated[float, Field(gt=0, le=100)] = 0.03
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9

    rounds: Count = 10
    participants_per_round: Count | None = None
    min_participants: Count | None = None
    quorum: Count | None = None
    min_updates: Count = 2
    round_seconds: Count = 300
    max_examples: Annotated[int, Field(ge=1, lt=2**29)] = 100_000
    aggregation: Annotated[Literal["fedavg"], Lowered] = "fedavg"
    unlearning: Annotated[Literal["retrain", "scale", "subtract"], Lowered] = "retrain"
    alpha: Annotated[float, Field(ge=1e-6, le=0.05)] = 0.001
    marking_rounds: Annotated[int, Field(ge=2, le=1000)] = 8
    max_marking_scale: Annotated[int, Field(ge=1, le=1000)] = 16

    @model_validator(mode="after")
    def _quorum_can_be_met(self) -> Self:
        if self.quorum and self.participants_per_round and self.quorum > self.participants_per_round:
            raise ValueError("quorum may not be above participants_per_round")
        return self

    def rules(self) -> Rules:
        return Rules(
            rounds=self.rounds,
            participants_per_round=self.participants_per_round,
            min_participants=self.min_participants or self.participants_per_round or 3,
            quorum=self.quorum,
            min_updates=self.min_updates,
            round_seconds=self.round_seconds,
            max_examples=self.max_examples,
            aggregation=self.aggregation.upper(),
            unlearning=self.unlearning.upper(),
            alpha_ppm=round(self.alpha * 1e6),
            marking_rounds=self.marking_rounds,
            max_marking_scale=self.max_marking_scale,
        )

    def definition(self) -> Definition:
        """Without the salt and the tensors, which come from the model."""
        return Definition(**self.model_dump(include=set(FIXED_KEYS)))


# These are fixed at the founding. The rest are rules, which every organisation together may amend.
FIXED_KEYS = [field.name for field in Definition.DESCRIPTOR.fields if field.name in Settings.model_fields]


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text, so that a class called `no` or `010` keeps its name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key_node, value_node in node.value:
            key = str(self.construct_object(key_node)).lower().replace("-", "_")
            if key in mapping:
                raise yaml.YAMLError(f"{key} is given twice, the second time on line {key_node.start_mark.line + 1}")
            mapping[key] = self.construct_object(value_node, deep=True)
        return mapping


def load(path: Path) -> Settings:
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MB, so it is no federation.yaml")
    try:
        with path.open("rb") as source:
            given = yaml.load(source, _Loader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"{path} is not valid YAML: {error}") from None
    if not isinstance(given, dict):
        raise BadInput(f"{path} should hold lines such as `rounds: 20`, with a space after the colon")
    try:
        return Settings(**{key: value for key, value in given.items() if value not in ("", "null", "~")})
    except ValidationError as error:
        raise BadInput(f"{path}: " + "; ".join(map(_explain, error.errors()))) from None


def _explain(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key, Settings.model_fields, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(Settings.model_fields)}"
        return f"{key} is not a key ({hint})"
    message = error["msg"].removeprefix("Value error, ").replace("valid tuple", "list in square brackets")
    return f"{key}: {message}" if key else message
