"""Parses federation.yaml: its keys, their defaults and limits. A mistake is refused by key."""

import hashlib
import json
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from chaincode.aggregation.rule import MAX_WEIGHT
from chaincode.aggregation.rules import RULE_NAMED
from chaincode.erasure.methods import METHOD_NAMED
from chaincode.governance.founding import MAX_ALPHA_PPM, MAX_MARKING_ROUNDS
from fl_core.base.errors import BadInput
from fl_core.base.spelling import folded
from fl_core.base.transport import MAX_CONFIG_BYTES
from fl_core.config.code_reference import anchored, is_code, name_for, parts_of
from fl_core.config.loader import checked, load_yaml
from fl_core.messages.generated.records_pb2 import Definition, Robustness, Rules

MAX_CLASSES = 100_000
MAX_INPUT_VALUES = 1 << 24
MODELS = ("mlp", "lenet5", "lstm", "mobilenet_v2", "resnet18", "resnet34", "vgg13")
_TASK_FORM = "give a file and a class in it, such as lungs.py:Lungs"
_CURLY_QUOTES = "“”„‘’"


def _whole(value: Any) -> Any:
    """Reads a whole number with separators, and refuses 100.000, which half the world means as 100000."""
    if isinstance(value, str) and re.fullmatch(r"\d{1,3}(\.\d{3})+", value):
        raise ValueError(f"{value} can be read in two ways; write a whole number without a point")
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}([,'’\s]\d{3})+", value):
        return re.sub(r"\D", "", value)
    return value


def _fraction(value: Any) -> Any:
    return re.sub("^0,", "0.", value).replace("−", "-") if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _model(value: Any) -> Any:
    if isinstance(value, str) and is_code(value):
        try:
            parts_of(value)
        except BadInput as problem:
            raise ValueError(str(problem)) from None
        return value
    for name in MODELS:
        if folded(name).replace(" ", "") == folded(str(value)).replace(" ", ""):
            return name
    raise ValueError(f"give one of {', '.join(MODELS)}, or your own as file.py:function")


def _task(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise ValueError(_TASK_FORM)
    name = name_for(value or "")
    try:
        if name:
            parts_of(name)
    except BadInput:
        raise ValueError(_TASK_FORM) from None
    return name


def _config_file(config: dict[str, Any]) -> bytes:
    return json.dumps(config, sort_keys=True, allow_nan=False).encode() if config else b""


def _config(config: dict[str, Any]) -> dict[str, Any]:
    try:
        size = len(_config_file(config))
    except (TypeError, ValueError):
        raise ValueError("it may hold only text, finite numbers, true, false, null, lists and mappings") from None
    if size > MAX_CONFIG_BYTES:
        raise ValueError(f"it may take {MAX_CONFIG_BYTES >> 10} KB as JSON")
    return config


def _names(value: Any) -> Any:
    if isinstance(value, list | tuple):
        if len({folded(str(name)) for name in value}) < len(value):
            raise ValueError("a name is listed twice")
        for name in map(str, value):
            if not name.strip() or name[0] in _CURLY_QUOTES:
                raise ValueError(f"{name!r:.60} is no name; write them as [first, second], with any quotes straight")
    return value


Whole, Fraction = BeforeValidator(_whole), BeforeValidator(_fraction)
Count = Annotated[int, Field(ge=1, le=1_000_000), Whole]
Lowered = BeforeValidator(lambda value: folded(value).replace(" ", "_") if isinstance(value, str) else value)


def _class_names(value: Any) -> Any:
    if isinstance(value, int | str):
        if not str(value).isdecimal() or int(value) > MAX_CLASSES:
            raise ValueError(f"give a list of names, such as [normal, pneumonia], or a count up to {MAX_CLASSES}")
        return [str(index) for index in range(int(value))]
    return _names(value)


class Settings(BaseModel):
    """The keys of federation.yaml, checked."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    name: Annotated[str, Field(min_length=1, max_length=200)] = "federation"
    task: Annotated[str, BeforeValidator(_task)] = ""
    model: Annotated[str, BeforeValidator(_model)] = "mlp"
    input_shape: Annotated[tuple[Count, ...], Field(min_length=1, max_length=5)] = (1, 28, 28)
    classes: Annotated[tuple[str, ...], Field(min_length=2), BeforeValidator(_class_names)] = tuple("0123456789")
    epochs: Count = 1
    batch_size: Count = 32
    learning_rate: Annotated[float, Field(gt=0, le=100), Fraction] = 0.03
    momentum: Annotated[float, Field(ge=0, lt=1), Fraction] = 0.9
    mean: Annotated[tuple[Annotated[float, Field(ge=-1e12, le=1e12), Fraction], ...], BeforeValidator(_listed)] = ()
    std: Annotated[tuple[Annotated[float, Field(ge=1e-12, le=1e12), Fraction], ...], BeforeValidator(_listed)] = ()
    columns: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    label_column: Annotated[str, Field(min_length=1, max_length=200)] = "label"
    sample_rate: Annotated[int, Field(ge=4000, le=192_000), Whole] = 16_000
    clip_seconds: Annotated[float, Field(ge=0.1, le=60), Fraction] = 1.0
    pixel_noise: Annotated[float, Field(ge=0, le=100), Fraction] = 0
    watermark: Annotated[Literal["controls", "a2e"], Lowered] = "controls"
    a2e_attack: Annotated[Literal["fgsm", "pgd", "bim", "cw"], Lowered] = "bim"
    a2e_epsilon: Annotated[float, Field(gt=0, le=1), Fraction] = 0.1
    a2e_percent: Annotated[float, Field(gt=0, le=100), Fraction] = 10
    a2e_epochs: Count = 300
    a2e_learning_rate: Annotated[float, Field(gt=0, le=100), Fraction] = 0.01
    a2e_mask: Annotated[float, Field(ge=0, lt=1), Fraction] = 0
    a2e_noise: Annotated[float, Field(ge=0, le=100), Fraction] = 0
    a2e_boost: bool = False

    config: Annotated[dict[str, Any], AfterValidator(_config)] = {}
    rounds: Count = 10
    participants_per_round: Count | None = None
    min_participants: Count | None = None
    quorum: Count | None = None
    min_updates: Count = 2
    round_seconds: Count = 300
    max_round_seconds: Annotated[int, Field(ge=1, le=100_000_000), Whole] | None = None
    keep_rounds: Count | None = None
    max_examples: Annotated[int, Field(ge=1, lt=MAX_WEIGHT), Whole] = 100_000
    aggregation: Annotated[Literal[*RULE_NAMED], Lowered] = "fedavg"  # type: ignore[valid-type]
    outliers: Count | None = None
    multi_krum_keeps: Count | None = None
    clip_norm: Annotated[Annotated[float, Field(ge=1e-12, le=1e12)] | None, Fraction] = None
    unlearning: Annotated[Literal[*METHOD_NAMED], Lowered] = "retrain"  # type: ignore[valid-type]
    alpha: Annotated[float, Field(ge=1e-6, le=MAX_ALPHA_PPM / 1e6), Fraction] = 0.001
    marking_rounds: Annotated[int, Field(ge=2, le=MAX_MARKING_ROUNDS), Whole] | None = None
    max_marking_scale: Annotated[int, Field(ge=1, le=1000), Whole] = 16

    @model_validator(mode="before")
    @classmethod
    def _columns_give_the_shape(cls, given: dict[str, Any]) -> dict[str, Any]:
        columns = given.get("columns")
        return {"input_shape": [len(columns)], **given} if columns and isinstance(columns, list | tuple) else given

    @model_validator(mode="after")
    def _inputs_agree(self) -> Self:
        size, first = math.prod(self.input_shape), self.input_shape[0]
        if size > MAX_INPUT_VALUES:
            raise ValueError(f"input_shape: an input may hold {MAX_INPUT_VALUES:,} values, not {size:,}")
        if self.columns and len(self.columns) != size:
            raise ValueError(f"columns: {len(self.columns)} are listed, but input_shape holds {size} values")
        if folded(self.label_column) in map(folded, self.columns):
            raise ValueError(f"columns: {self.label_column} is the label_column, so it cannot be an input too")
        for key, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (0, 1, first):
                raise ValueError(f"{key}: give one number, or one for each of the {first} channels or columns")
        return self

    @model_validator(mode="after")
    def _task_agrees(self) -> Self:
        if self.task and (idle := sorted(self.model_fields_set & _CLASSIFIER_KEYS)):
            raise ValueError(f"{idle[0]}: it is for the built-in classifier, and a `task` has no use for it")
        if self.task and self.watermark == "a2e":
            raise ValueError("watermark: a2e needs the built-in classifier; a `task` takes the default watermark")
        return self

    @model_validator(mode="after")
    def _watermark_agrees(self) -> Self:
        if self.watermark != "a2e" and (idle := sorted(self.model_fields_set & _A2E_KEYS)):
            raise ValueError(f"{idle[0]}: it is for `watermark: a2e`, and the default watermark has no use for it")
        return self

    @model_validator(mode="after")
    def _quorum_can_be_met(self) -> Self:
        if self.quorum and self.participants_per_round and self.quorum > self.participants_per_round:
            raise ValueError("quorum may not be above participants_per_round")
        if self.max_round_seconds and self.max_round_seconds < self.round_seconds:
            raise ValueError("max_round_seconds may not be below round_seconds")
        return self

    @model_validator(mode="after")
    def _aggregation_agrees(self) -> Self:
        rule, most = self.aggregation, self.participants_per_round or math.inf
        if not METHOD_NAMED[self.unlearning].suits_rule(RULE_NAMED[rule].number):
            raise ValueError(f"unlearning: {self.unlearning} needs `aggregation: fedavg`; with {rule}, give retrain")
        for key in ("outliers", "multi_krum_keeps"):
            users = [name for name, each in RULE_NAMED.items() if key in each.settings]
            if getattr(self, key) and rule not in users:
                raise ValueError(f"{key}: {rule} has no use for it; it is for {', '.join(users)}")
        if 2 * (self.outliers or 0) >= most:
            raise ValueError("outliers must be fewer than half of participants_per_round")
        if self.multi_krum_keeps and self.multi_krum_keeps + (self.outliers or 1) > most:
            raise ValueError("multi_krum_keeps and the outliers together may not be above participants_per_round")
        return self

    def rules(self) -> Rules:
        rule = RULE_NAMED[self.aggregation]
        robustness = Robustness(outliers=self.outliers, keep=self.multi_krum_keeps, clip_norm=self.clip_norm)
        return Rules(
            config=hashlib.sha256(self.config_file).digest() if self.config else b"",
            rounds=self.rounds,
            participants_per_round=self.participants_per_round,
            min_participants=self.min_participants or self.participants_per_round or 3,
            quorum=self.quorum,
            min_updates=self.min_updates,
            round_seconds=self.round_seconds,
            max_round_seconds=self.max_round_seconds,
            keep_rounds=self.keep_rounds,
            max_examples=self.max_examples,
            aggregation=rule.number,
            robustness=robustness if robustness.ListFields() else None,
            unlearning=METHOD_NAMED[self.unlearning].number,
            alpha_ppm=round(self.alpha * 1e6),
            marking_rounds=self.marking_rounds or (8 if rule.is_mean and not self.clip_norm else 32),
            max_marking_scale=self.max_marking_scale,
        )

    def definition(self) -> Definition:
        """Returns the fixed keys as a Definition, less the model's salt and tensors. It never names the operator's
        code."""
        unused = {"task", "model"} if self.code else {"task"}
        if self.watermark != "a2e":
            unused |= {"watermark", *_A2E_KEYS}
        if self.task:
            unused |= _CLASSIFIER_KEYS | ({"input_shape", "classes"} - self.model_fields_set)
        fixed = self.model_dump(include=set(FIXED_KEYS) - unused)
        return Definition(**fixed, task="own" if self.task else "", first_config=self.config_file)

    def with_task(self, task: object) -> "Settings":
        """Returns these settings with a task in place of their own, if one is given: file.py:Class, or the class."""
        if task is None:
            return self
        given = self.model_dump(exclude_unset=True) | {"task": anchored(name_for(task), Path.cwd())}
        return checked(Settings, given, "the settings")

    @property
    def config_file(self) -> bytes:
        """The task's `config` as the store holds it. The ledger has only its digest."""
        if self.config and not self.task:  # not refused earlier, since `with_task` may still bring one
            raise BadInput("config: it is for a `task` of your own, and the built-in classifier has no use for it")
        return _config_file(self.config)

    @property
    def code(self) -> str:
        """The operator's own task or model, or nothing for a built-in model."""
        return self.task or (self.model if is_code(self.model) else "")


# These are fixed at the founding. The rest are rules, which every organisation together may amend.
FIXED_KEYS = [field.name for field in Definition.DESCRIPTOR.fields if field.name in Settings.model_fields]
_A2E_KEYS = {key for key in FIXED_KEYS if key.startswith("a2e_")}
_CLASSIFIER_KEYS = {"model", "mean", "std", "columns", "label_column", "sample_rate", "clip_seconds", "pixel_noise"}


def load(path: Path) -> Settings:
    settings = load_yaml(path, Settings)
    key = "task" if settings.task else "model"
    return settings.model_copy(update={key: anchored(settings.code, path.parent)}) if settings.code else settings
