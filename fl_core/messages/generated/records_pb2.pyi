from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Aggregation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FEDAVG: _ClassVar[Aggregation]
    MEDIAN: _ClassVar[Aggregation]
    TRIMMED_MEAN: _ClassVar[Aggregation]
    KRUM: _ClassVar[Aggregation]
    MULTI_KRUM: _ClassVar[Aggregation]

class Unlearning(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NO_UNLEARNING: _ClassVar[Unlearning]
    RETRAIN: _ClassVar[Unlearning]
    SCALE: _ClassVar[Unlearning]
    SUBTRACT: _ClassVar[Unlearning]
    RAPID_RETRAIN: _ClassVar[Unlearning]
    FEDERASER: _ClassVar[Unlearning]

class Finding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NO_WATERMARK: _ClassVar[Finding]
    REMOVED: _ClassVar[Finding]
    PRESENT: _ClassVar[Finding]
    UNCLEAR: _ClassVar[Finding]

class Lineage(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TAINTED: _ClassVar[Lineage]
    CLEAN: _ClassVar[Lineage]
    CORRECTED: _ClassVar[Lineage]
FEDAVG: Aggregation
MEDIAN: Aggregation
TRIMMED_MEAN: Aggregation
KRUM: Aggregation
MULTI_KRUM: Aggregation
NO_UNLEARNING: Unlearning
RETRAIN: Unlearning
SCALE: Unlearning
SUBTRACT: Unlearning
RAPID_RETRAIN: Unlearning
FEDERASER: Unlearning
NO_WATERMARK: Finding
REMOVED: Finding
PRESENT: Finding
UNCLEAR: Finding
TAINTED: Lineage
CLEAN: Lineage
CORRECTED: Lineage

class Signed(_message.Message):
    __slots__ = ("body", "signature")
    BODY_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    body: bytes
    signature: bytes
    def __init__(self, body: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class Robustness(_message.Message):
    __slots__ = ("outliers", "keep", "clip_norm")
    OUTLIERS_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    CLIP_NORM_FIELD_NUMBER: _ClassVar[int]
    outliers: int
    keep: int
    clip_norm: float
    def __init__(self, outliers: _Optional[int] = ..., keep: _Optional[int] = ..., clip_norm: _Optional[float] = ...) -> None: ...

class Rules(_message.Message):
    __slots__ = ("rounds", "participants_per_round", "min_participants", "quorum", "min_updates", "round_seconds", "max_examples", "aggregation", "unlearning", "alpha_ppm", "marking_rounds", "max_marking_scale", "robustness", "config", "max_round_seconds", "keep_rounds")
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANTS_PER_ROUND_FIELD_NUMBER: _ClassVar[int]
    MIN_PARTICIPANTS_FIELD_NUMBER: _ClassVar[int]
    QUORUM_FIELD_NUMBER: _ClassVar[int]
    MIN_UPDATES_FIELD_NUMBER: _ClassVar[int]
    ROUND_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MAX_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    UNLEARNING_FIELD_NUMBER: _ClassVar[int]
    ALPHA_PPM_FIELD_NUMBER: _ClassVar[int]
    MARKING_ROUNDS_FIELD_NUMBER: _ClassVar[int]
    MAX_MARKING_SCALE_FIELD_NUMBER: _ClassVar[int]
    ROBUSTNESS_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    MAX_ROUND_SECONDS_FIELD_NUMBER: _ClassVar[int]
    KEEP_ROUNDS_FIELD_NUMBER: _ClassVar[int]
    rounds: int
    participants_per_round: int
    min_participants: int
    quorum: int
    min_updates: int
    round_seconds: int
    max_examples: int
    aggregation: Aggregation
    unlearning: Unlearning
    alpha_ppm: int
    marking_rounds: int
    max_marking_scale: int
    robustness: Robustness
    config: bytes
    max_round_seconds: int
    keep_rounds: int
    def __init__(self, rounds: _Optional[int] = ..., participants_per_round: _Optional[int] = ..., min_participants: _Optional[int] = ..., quorum: _Optional[int] = ..., min_updates: _Optional[int] = ..., round_seconds: _Optional[int] = ..., max_examples: _Optional[int] = ..., aggregation: _Optional[_Union[Aggregation, str]] = ..., unlearning: _Optional[_Union[Unlearning, str]] = ..., alpha_ppm: _Optional[int] = ..., marking_rounds: _Optional[int] = ..., max_marking_scale: _Optional[int] = ..., robustness: _Optional[_Union[Robustness, _Mapping]] = ..., config: _Optional[bytes] = ..., max_round_seconds: _Optional[int] = ..., keep_rounds: _Optional[int] = ...) -> None: ...

class Organisation(_message.Message):
    __slots__ = ("name", "key")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    name: str
    key: bytes
    def __init__(self, name: _Optional[str] = ..., key: _Optional[bytes] = ...) -> None: ...

class Charter(_message.Message):
    __slots__ = ("format", "genesis", "organisations", "gateway_key", "definition", "initial_model", "rules", "single_party", "configuration", "version", "predecessor")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    GENESIS_FIELD_NUMBER: _ClassVar[int]
    ORGANISATIONS_FIELD_NUMBER: _ClassVar[int]
    GATEWAY_KEY_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    INITIAL_MODEL_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    SINGLE_PARTY_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PREDECESSOR_FIELD_NUMBER: _ClassVar[int]
    format: int
    genesis: bytes
    organisations: _containers.RepeatedCompositeFieldContainer[Organisation]
    gateway_key: bytes
    definition: bytes
    initial_model: bytes
    rules: Rules
    single_party: bool
    configuration: bytes
    version: int
    predecessor: Predecessor
    def __init__(self, format: _Optional[int] = ..., genesis: _Optional[bytes] = ..., organisations: _Optional[_Iterable[_Union[Organisation, _Mapping]]] = ..., gateway_key: _Optional[bytes] = ..., definition: _Optional[bytes] = ..., initial_model: _Optional[bytes] = ..., rules: _Optional[_Union[Rules, _Mapping]] = ..., single_party: bool = ..., configuration: _Optional[bytes] = ..., version: _Optional[int] = ..., predecessor: _Optional[_Union[Predecessor, _Mapping]] = ...) -> None: ...

class Predecessor(_message.Message):
    __slots__ = ("federation", "charter", "genesis", "blocks", "head", "first_parcel")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    CHARTER_FIELD_NUMBER: _ClassVar[int]
    GENESIS_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    FIRST_PARCEL_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    charter: bytes
    genesis: bytes
    blocks: int
    head: bytes
    first_parcel: bytes
    def __init__(self, federation: _Optional[bytes] = ..., charter: _Optional[bytes] = ..., genesis: _Optional[bytes] = ..., blocks: _Optional[int] = ..., head: _Optional[bytes] = ..., first_parcel: _Optional[bytes] = ...) -> None: ...

class Parcel(_message.Message):
    __slots__ = ("next", "blocks", "records", "federation")
    class Record(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    NEXT_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    next: bytes
    blocks: _containers.RepeatedScalarFieldContainer[bytes]
    records: _containers.RepeatedCompositeFieldContainer[Parcel.Record]
    federation: Federation
    def __init__(self, next: _Optional[bytes] = ..., blocks: _Optional[_Iterable[bytes]] = ..., records: _Optional[_Iterable[_Union[Parcel.Record, _Mapping]]] = ..., federation: _Optional[_Union[Federation, _Mapping]] = ...) -> None: ...

class Inheritance(_message.Message):
    __slots__ = ("charter", "next")
    CHARTER_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    charter: Charter
    next: bytes
    def __init__(self, charter: _Optional[_Union[Charter, _Mapping]] = ..., next: _Optional[bytes] = ...) -> None: ...

class Consent(_message.Message):
    __slots__ = ("successor",)
    SUCCESSOR_FIELD_NUMBER: _ClassVar[int]
    successor: bytes
    def __init__(self, successor: _Optional[bytes] = ...) -> None: ...

class Succession(_message.Message):
    __slots__ = ("charter", "succeeded_ms", "consents")
    CHARTER_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_MS_FIELD_NUMBER: _ClassVar[int]
    CONSENTS_FIELD_NUMBER: _ClassVar[int]
    charter: Charter
    succeeded_ms: int
    consents: _containers.RepeatedCompositeFieldContainer[Approval]
    def __init__(self, charter: _Optional[_Union[Charter, _Mapping]] = ..., succeeded_ms: _Optional[int] = ..., consents: _Optional[_Iterable[_Union[Approval, _Mapping]]] = ...) -> None: ...

class Federation(_message.Message):
    __slots__ = ("id", "charter", "rules", "founded_ms", "version", "upgraded_ms", "successions")
    ID_FIELD_NUMBER: _ClassVar[int]
    CHARTER_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    FOUNDED_MS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    UPGRADED_MS_FIELD_NUMBER: _ClassVar[int]
    SUCCESSIONS_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    charter: Charter
    rules: Rules
    founded_ms: int
    version: int
    upgraded_ms: _containers.RepeatedScalarFieldContainer[int]
    successions: _containers.RepeatedCompositeFieldContainer[Succession]
    def __init__(self, id: _Optional[bytes] = ..., charter: _Optional[_Union[Charter, _Mapping]] = ..., rules: _Optional[_Union[Rules, _Mapping]] = ..., founded_ms: _Optional[int] = ..., version: _Optional[int] = ..., upgraded_ms: _Optional[_Iterable[int]] = ..., successions: _Optional[_Iterable[_Union[Succession, _Mapping]]] = ...) -> None: ...

class Upgrade(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...

class Definition(_message.Message):
    __slots__ = ("salt", "name", "model", "input_shape", "classes", "tensors", "epochs", "batch_size", "learning_rate", "momentum", "mean", "std", "columns", "label_column", "sample_rate", "clip_seconds", "pixel_noise", "watermark", "a2e_attack", "a2e_epsilon", "a2e_percent", "a2e_epochs", "a2e_learning_rate", "a2e_mask", "a2e_noise", "a2e_boost", "task", "frozen_base", "first_config", "model_seed")
    class Tensor(_message.Message):
        __slots__ = ("name", "dtype", "shape", "role", "tied_to")
        NAME_FIELD_NUMBER: _ClassVar[int]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        ROLE_FIELD_NUMBER: _ClassVar[int]
        TIED_TO_FIELD_NUMBER: _ClassVar[int]
        name: str
        dtype: str
        shape: _containers.RepeatedScalarFieldContainer[int]
        role: str
        tied_to: str
        def __init__(self, name: _Optional[str] = ..., dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., role: _Optional[str] = ..., tied_to: _Optional[str] = ...) -> None: ...
    SALT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    INPUT_SHAPE_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    MOMENTUM_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STD_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    LABEL_COLUMN_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    CLIP_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PIXEL_NOISE_FIELD_NUMBER: _ClassVar[int]
    WATERMARK_FIELD_NUMBER: _ClassVar[int]
    A2E_ATTACK_FIELD_NUMBER: _ClassVar[int]
    A2E_EPSILON_FIELD_NUMBER: _ClassVar[int]
    A2E_PERCENT_FIELD_NUMBER: _ClassVar[int]
    A2E_EPOCHS_FIELD_NUMBER: _ClassVar[int]
    A2E_LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    A2E_MASK_FIELD_NUMBER: _ClassVar[int]
    A2E_NOISE_FIELD_NUMBER: _ClassVar[int]
    A2E_BOOST_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    FROZEN_BASE_FIELD_NUMBER: _ClassVar[int]
    FIRST_CONFIG_FIELD_NUMBER: _ClassVar[int]
    MODEL_SEED_FIELD_NUMBER: _ClassVar[int]
    salt: bytes
    name: str
    model: str
    input_shape: _containers.RepeatedScalarFieldContainer[int]
    classes: _containers.RepeatedScalarFieldContainer[str]
    tensors: _containers.RepeatedCompositeFieldContainer[Definition.Tensor]
    epochs: int
    batch_size: int
    learning_rate: float
    momentum: float
    mean: _containers.RepeatedScalarFieldContainer[float]
    std: _containers.RepeatedScalarFieldContainer[float]
    columns: _containers.RepeatedScalarFieldContainer[str]
    label_column: str
    sample_rate: int
    clip_seconds: float
    pixel_noise: float
    watermark: str
    a2e_attack: str
    a2e_epsilon: float
    a2e_percent: float
    a2e_epochs: int
    a2e_learning_rate: float
    a2e_mask: float
    a2e_noise: float
    a2e_boost: bool
    task: str
    frozen_base: bytes
    first_config: bytes
    model_seed: int
    def __init__(self, salt: _Optional[bytes] = ..., name: _Optional[str] = ..., model: _Optional[str] = ..., input_shape: _Optional[_Iterable[int]] = ..., classes: _Optional[_Iterable[str]] = ..., tensors: _Optional[_Iterable[_Union[Definition.Tensor, _Mapping]]] = ..., epochs: _Optional[int] = ..., batch_size: _Optional[int] = ..., learning_rate: _Optional[float] = ..., momentum: _Optional[float] = ..., mean: _Optional[_Iterable[float]] = ..., std: _Optional[_Iterable[float]] = ..., columns: _Optional[_Iterable[str]] = ..., label_column: _Optional[str] = ..., sample_rate: _Optional[int] = ..., clip_seconds: _Optional[float] = ..., pixel_noise: _Optional[float] = ..., watermark: _Optional[str] = ..., a2e_attack: _Optional[str] = ..., a2e_epsilon: _Optional[float] = ..., a2e_percent: _Optional[float] = ..., a2e_epochs: _Optional[int] = ..., a2e_learning_rate: _Optional[float] = ..., a2e_mask: _Optional[float] = ..., a2e_noise: _Optional[float] = ..., a2e_boost: bool = ..., task: _Optional[str] = ..., frozen_base: _Optional[bytes] = ..., first_config: _Optional[bytes] = ..., model_seed: _Optional[int] = ...) -> None: ...

class Rollback(_message.Message):
    __slots__ = ("to_round", "from_round", "after_round", "agreed_ms")
    TO_ROUND_FIELD_NUMBER: _ClassVar[int]
    FROM_ROUND_FIELD_NUMBER: _ClassVar[int]
    AFTER_ROUND_FIELD_NUMBER: _ClassVar[int]
    AGREED_MS_FIELD_NUMBER: _ClassVar[int]
    to_round: int
    from_round: int
    after_round: int
    agreed_ms: int
    def __init__(self, to_round: _Optional[int] = ..., from_round: _Optional[int] = ..., after_round: _Optional[int] = ..., agreed_ms: _Optional[int] = ...) -> None: ...

class Head(_message.Message):
    __slots__ = ("last_round", "round_open", "model_round", "depth", "retrain_to", "enrolled", "reopenings", "unfinished", "rapid", "replay", "rolled_back_after", "expired_through")
    class Reopening(_message.Message):
        __slots__ = ("participant", "rounds_left")
        PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
        ROUNDS_LEFT_FIELD_NUMBER: _ClassVar[int]
        participant: bytes
        rounds_left: int
        def __init__(self, participant: _Optional[bytes] = ..., rounds_left: _Optional[int] = ...) -> None: ...
    LAST_ROUND_FIELD_NUMBER: _ClassVar[int]
    ROUND_OPEN_FIELD_NUMBER: _ClassVar[int]
    MODEL_ROUND_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    RETRAIN_TO_FIELD_NUMBER: _ClassVar[int]
    ENROLLED_FIELD_NUMBER: _ClassVar[int]
    REOPENINGS_FIELD_NUMBER: _ClassVar[int]
    UNFINISHED_FIELD_NUMBER: _ClassVar[int]
    RAPID_FIELD_NUMBER: _ClassVar[int]
    REPLAY_FIELD_NUMBER: _ClassVar[int]
    ROLLED_BACK_AFTER_FIELD_NUMBER: _ClassVar[int]
    EXPIRED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    last_round: int
    round_open: bool
    model_round: int
    depth: int
    retrain_to: int
    enrolled: int
    reopenings: _containers.RepeatedCompositeFieldContainer[Head.Reopening]
    unfinished: _containers.RepeatedScalarFieldContainer[bytes]
    rapid: bool
    replay: _containers.RepeatedScalarFieldContainer[int]
    rolled_back_after: int
    expired_through: int
    def __init__(self, last_round: _Optional[int] = ..., round_open: bool = ..., model_round: _Optional[int] = ..., depth: _Optional[int] = ..., retrain_to: _Optional[int] = ..., enrolled: _Optional[int] = ..., reopenings: _Optional[_Iterable[_Union[Head.Reopening, _Mapping]]] = ..., unfinished: _Optional[_Iterable[bytes]] = ..., rapid: bool = ..., replay: _Optional[_Iterable[int]] = ..., rolled_back_after: _Optional[int] = ..., expired_through: _Optional[int] = ...) -> None: ...

class Ticket(_message.Message):
    __slots__ = ("federation", "invite_key", "expires_ms", "predecessor")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    INVITE_KEY_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_MS_FIELD_NUMBER: _ClassVar[int]
    PREDECESSOR_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    invite_key: bytes
    expires_ms: int
    predecessor: bytes
    def __init__(self, federation: _Optional[bytes] = ..., invite_key: _Optional[bytes] = ..., expires_ms: _Optional[int] = ..., predecessor: _Optional[bytes] = ...) -> None: ...

class Claim(_message.Message):
    __slots__ = ("federation", "invite_key", "participant_key")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    INVITE_KEY_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANT_KEY_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    invite_key: bytes
    participant_key: bytes
    def __init__(self, federation: _Optional[bytes] = ..., invite_key: _Optional[bytes] = ..., participant_key: _Optional[bytes] = ...) -> None: ...

class Approval(_message.Message):
    __slots__ = ("organisation", "ticket")
    ORGANISATION_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    organisation: str
    ticket: Signed
    def __init__(self, organisation: _Optional[str] = ..., ticket: _Optional[_Union[Signed, _Mapping]] = ...) -> None: ...

class Enrolment(_message.Message):
    __slots__ = ("approvals", "by_invite", "by_participant")
    APPROVALS_FIELD_NUMBER: _ClassVar[int]
    BY_INVITE_FIELD_NUMBER: _ClassVar[int]
    BY_PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    approvals: _containers.RepeatedCompositeFieldContainer[Approval]
    by_invite: Signed
    by_participant: Signed
    def __init__(self, approvals: _Optional[_Iterable[_Union[Approval, _Mapping]]] = ..., by_invite: _Optional[_Union[Signed, _Mapping]] = ..., by_participant: _Optional[_Union[Signed, _Mapping]] = ...) -> None: ...

class Enrolments(_message.Message):
    __slots__ = ("enrolments",)
    ENROLMENTS_FIELD_NUMBER: _ClassVar[int]
    enrolments: _containers.RepeatedCompositeFieldContainer[Enrolment]
    def __init__(self, enrolments: _Optional[_Iterable[_Union[Enrolment, _Mapping]]] = ...) -> None: ...

class Participant(_message.Message):
    __slots__ = ("id", "key", "enrolled_ms", "departed", "noticed_ms", "requests", "revoked_ms", "predecessor", "successor", "asked_last")
    ID_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ENROLLED_MS_FIELD_NUMBER: _ClassVar[int]
    DEPARTED_FIELD_NUMBER: _ClassVar[int]
    NOTICED_MS_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    REVOKED_MS_FIELD_NUMBER: _ClassVar[int]
    PREDECESSOR_FIELD_NUMBER: _ClassVar[int]
    SUCCESSOR_FIELD_NUMBER: _ClassVar[int]
    ASKED_LAST_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    key: bytes
    enrolled_ms: int
    departed: bool
    noticed_ms: int
    requests: _containers.RepeatedScalarFieldContainer[bytes]
    revoked_ms: int
    predecessor: bytes
    successor: bytes
    asked_last: bool
    def __init__(self, id: _Optional[bytes] = ..., key: _Optional[bytes] = ..., enrolled_ms: _Optional[int] = ..., departed: bool = ..., noticed_ms: _Optional[int] = ..., requests: _Optional[_Iterable[bytes]] = ..., revoked_ms: _Optional[int] = ..., predecessor: _Optional[bytes] = ..., successor: _Optional[bytes] = ..., asked_last: bool = ...) -> None: ...

class Revocation(_message.Message):
    __slots__ = ("participant",)
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    participant: bytes
    def __init__(self, participant: _Optional[bytes] = ...) -> None: ...

class ParticipantId(_message.Message):
    __slots__ = ("participant",)
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    participant: bytes
    def __init__(self, participant: _Optional[bytes] = ...) -> None: ...

class Motion(_message.Message):
    __slots__ = ("participant", "organisations")
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    ORGANISATIONS_FIELD_NUMBER: _ClassVar[int]
    participant: bytes
    organisations: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, participant: _Optional[bytes] = ..., organisations: _Optional[_Iterable[str]] = ...) -> None: ...

class Statement(_message.Message):
    __slots__ = ("federation", "participant", "round", "base_model", "update", "examples", "loss_milli", "accuracy_ppm", "commitment", "no_accuracy", "no_loss")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    BASE_MODEL_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    LOSS_MILLI_FIELD_NUMBER: _ClassVar[int]
    ACCURACY_PPM_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    NO_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    NO_LOSS_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    participant: bytes
    round: int
    base_model: bytes
    update: bytes
    examples: int
    loss_milli: int
    accuracy_ppm: int
    commitment: bytes
    no_accuracy: bool
    no_loss: bool
    def __init__(self, federation: _Optional[bytes] = ..., participant: _Optional[bytes] = ..., round: _Optional[int] = ..., base_model: _Optional[bytes] = ..., update: _Optional[bytes] = ..., examples: _Optional[int] = ..., loss_milli: _Optional[int] = ..., accuracy_ppm: _Optional[int] = ..., commitment: _Optional[bytes] = ..., no_accuracy: bool = ..., no_loss: bool = ...) -> None: ...

class Recording(_message.Message):
    __slots__ = ("statements", "seal")
    STATEMENTS_FIELD_NUMBER: _ClassVar[int]
    SEAL_FIELD_NUMBER: _ClassVar[int]
    statements: _containers.RepeatedCompositeFieldContainer[Signed]
    seal: bool
    def __init__(self, statements: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ..., seal: bool = ...) -> None: ...

class Update(_message.Message):
    __slots__ = ("statement", "weight", "recorded_ms")
    STATEMENT_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    RECORDED_MS_FIELD_NUMBER: _ClassVar[int]
    statement: Signed
    weight: int
    recorded_ms: int
    def __init__(self, statement: _Optional[_Union[Signed, _Mapping]] = ..., weight: _Optional[int] = ..., recorded_ms: _Optional[int] = ...) -> None: ...

class LeftOut(_message.Message):
    __slots__ = ("update", "reason")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NO_EXAMPLES: _ClassVar[LeftOut.Reason]
        MALFORMED: _ClassVar[LeftOut.Reason]
        NOT_FINITE: _ClassVar[LeftOut.Reason]
        PASSED_OVER: _ClassVar[LeftOut.Reason]
    NO_EXAMPLES: LeftOut.Reason
    MALFORMED: LeftOut.Reason
    NOT_FINITE: LeftOut.Reason
    PASSED_OVER: LeftOut.Reason
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    update: bytes
    reason: LeftOut.Reason
    def __init__(self, update: _Optional[bytes] = ..., reason: _Optional[_Union[LeftOut.Reason, str]] = ...) -> None: ...

class Cover(_message.Message):
    __slots__ = ("participant", "through")
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    THROUGH_FIELD_NUMBER: _ClassVar[int]
    participant: bytes
    through: int
    def __init__(self, participant: _Optional[bytes] = ..., through: _Optional[int] = ...) -> None: ...

class Round(_message.Message):
    __slots__ = ("number", "purpose", "status", "base_round", "base_model", "selected", "quorum", "min_updates", "aggregation", "opened_ms", "deadline_ms", "ended_ms", "abandoned", "model", "accumulators", "left_out", "used", "total_weight", "depth", "corrects", "stands_for", "snapshots", "stored_in", "draws_on", "robustness", "config")
    class Purpose(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        INITIAL: _ClassVar[Round.Purpose]
        TRAIN: _ClassVar[Round.Purpose]
        RETRAIN: _ClassVar[Round.Purpose]
        REOPENED: _ClassVar[Round.Purpose]
        SCALE: _ClassVar[Round.Purpose]
        SUBTRACT: _ClassVar[Round.Purpose]
        RAPID_RETRAIN: _ClassVar[Round.Purpose]
        CALIBRATE: _ClassVar[Round.Purpose]
    INITIAL: Round.Purpose
    TRAIN: Round.Purpose
    RETRAIN: Round.Purpose
    REOPENED: Round.Purpose
    SCALE: Round.Purpose
    SUBTRACT: Round.Purpose
    RAPID_RETRAIN: Round.Purpose
    CALIBRATE: Round.Purpose
    class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        OPEN: _ClassVar[Round.Status]
        SEALED: _ClassVar[Round.Status]
        CLOSED: _ClassVar[Round.Status]
        ABANDONED: _ClassVar[Round.Status]
    OPEN: Round.Status
    SEALED: Round.Status
    CLOSED: Round.Status
    ABANDONED: Round.Status
    class Abandoned(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NOT_ABANDONED: _ClassVar[Round.Abandoned]
        TOO_FEW_UPDATES: _ClassVar[Round.Abandoned]
        FILE_UNAVAILABLE: _ClassVar[Round.Abandoned]
        NO_USABLE_UPDATE: _ClassVar[Round.Abandoned]
        ERASURE: _ClassVar[Round.Abandoned]
        REVOCATION: _ClassVar[Round.Abandoned]
        ROLLBACK: _ClassVar[Round.Abandoned]
    NOT_ABANDONED: Round.Abandoned
    TOO_FEW_UPDATES: Round.Abandoned
    FILE_UNAVAILABLE: Round.Abandoned
    NO_USABLE_UPDATE: Round.Abandoned
    ERASURE: Round.Abandoned
    REVOCATION: Round.Abandoned
    ROLLBACK: Round.Abandoned
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    PURPOSE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    BASE_ROUND_FIELD_NUMBER: _ClassVar[int]
    BASE_MODEL_FIELD_NUMBER: _ClassVar[int]
    SELECTED_FIELD_NUMBER: _ClassVar[int]
    QUORUM_FIELD_NUMBER: _ClassVar[int]
    MIN_UPDATES_FIELD_NUMBER: _ClassVar[int]
    AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    OPENED_MS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_MS_FIELD_NUMBER: _ClassVar[int]
    ENDED_MS_FIELD_NUMBER: _ClassVar[int]
    ABANDONED_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ACCUMULATORS_FIELD_NUMBER: _ClassVar[int]
    LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    TOTAL_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    CORRECTS_FIELD_NUMBER: _ClassVar[int]
    STANDS_FOR_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOTS_FIELD_NUMBER: _ClassVar[int]
    STORED_IN_FIELD_NUMBER: _ClassVar[int]
    DRAWS_ON_FIELD_NUMBER: _ClassVar[int]
    ROBUSTNESS_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    number: int
    purpose: Round.Purpose
    status: Round.Status
    base_round: int
    base_model: bytes
    selected: _containers.RepeatedScalarFieldContainer[bytes]
    quorum: int
    min_updates: int
    aggregation: Aggregation
    opened_ms: int
    deadline_ms: int
    ended_ms: int
    abandoned: Round.Abandoned
    model: bytes
    accumulators: _containers.RepeatedScalarFieldContainer[bytes]
    left_out: _containers.RepeatedCompositeFieldContainer[LeftOut]
    used: int
    total_weight: int
    depth: int
    corrects: _containers.RepeatedCompositeFieldContainer[Cover]
    stands_for: int
    snapshots: _containers.RepeatedScalarFieldContainer[bytes]
    stored_in: _containers.RepeatedScalarFieldContainer[int]
    draws_on: _containers.RepeatedScalarFieldContainer[int]
    robustness: Robustness
    config: bytes
    def __init__(self, number: _Optional[int] = ..., purpose: _Optional[_Union[Round.Purpose, str]] = ..., status: _Optional[_Union[Round.Status, str]] = ..., base_round: _Optional[int] = ..., base_model: _Optional[bytes] = ..., selected: _Optional[_Iterable[bytes]] = ..., quorum: _Optional[int] = ..., min_updates: _Optional[int] = ..., aggregation: _Optional[_Union[Aggregation, str]] = ..., opened_ms: _Optional[int] = ..., deadline_ms: _Optional[int] = ..., ended_ms: _Optional[int] = ..., abandoned: _Optional[_Union[Round.Abandoned, str]] = ..., model: _Optional[bytes] = ..., accumulators: _Optional[_Iterable[bytes]] = ..., left_out: _Optional[_Iterable[_Union[LeftOut, _Mapping]]] = ..., used: _Optional[int] = ..., total_weight: _Optional[int] = ..., depth: _Optional[int] = ..., corrects: _Optional[_Iterable[_Union[Cover, _Mapping]]] = ..., stands_for: _Optional[int] = ..., snapshots: _Optional[_Iterable[bytes]] = ..., stored_in: _Optional[_Iterable[int]] = ..., draws_on: _Optional[_Iterable[int]] = ..., robustness: _Optional[_Union[Robustness, _Mapping]] = ..., config: _Optional[bytes] = ...) -> None: ...

class Closing(_message.Message):
    __slots__ = ("round", "open_next")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    OPEN_NEXT_FIELD_NUMBER: _ClassVar[int]
    round: int
    open_next: bool
    def __init__(self, round: _Optional[int] = ..., open_next: bool = ...) -> None: ...

class RoundNumber(_message.Message):
    __slots__ = ("round",)
    ROUND_FIELD_NUMBER: _ClassVar[int]
    round: int
    def __init__(self, round: _Optional[int] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("definition", "base_model", "context", "aggregation", "purpose", "inputs", "robustness")
    class Input(_message.Message):
        __slots__ = ("update", "weight", "coefficient", "clip_norm", "stored")
        UPDATE_FIELD_NUMBER: _ClassVar[int]
        WEIGHT_FIELD_NUMBER: _ClassVar[int]
        COEFFICIENT_FIELD_NUMBER: _ClassVar[int]
        CLIP_NORM_FIELD_NUMBER: _ClassVar[int]
        STORED_FIELD_NUMBER: _ClassVar[int]
        update: bytes
        weight: int
        coefficient: float
        clip_norm: float
        stored: bytes
        def __init__(self, update: _Optional[bytes] = ..., weight: _Optional[int] = ..., coefficient: _Optional[float] = ..., clip_norm: _Optional[float] = ..., stored: _Optional[bytes] = ...) -> None: ...
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    BASE_MODEL_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    PURPOSE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    ROBUSTNESS_FIELD_NUMBER: _ClassVar[int]
    definition: bytes
    base_model: bytes
    context: bytes
    aggregation: Aggregation
    purpose: Round.Purpose
    inputs: _containers.RepeatedCompositeFieldContainer[Job.Input]
    robustness: Robustness
    def __init__(self, definition: _Optional[bytes] = ..., base_model: _Optional[bytes] = ..., context: _Optional[bytes] = ..., aggregation: _Optional[_Union[Aggregation, str]] = ..., purpose: _Optional[_Union[Round.Purpose, str]] = ..., inputs: _Optional[_Iterable[_Union[Job.Input, _Mapping]]] = ..., robustness: _Optional[_Union[Robustness, _Mapping]] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("model", "accumulators", "left_out")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ACCUMULATORS_FIELD_NUMBER: _ClassVar[int]
    LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    model: bytes
    accumulators: _containers.RepeatedScalarFieldContainer[bytes]
    left_out: _containers.RepeatedCompositeFieldContainer[LeftOut]
    def __init__(self, model: _Optional[bytes] = ..., accumulators: _Optional[_Iterable[bytes]] = ..., left_out: _Optional[_Iterable[_Union[LeftOut, _Mapping]]] = ...) -> None: ...

class FileRecord(_message.Message):
    __slots__ = ("round", "participant")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    round: int
    participant: bytes
    def __init__(self, round: _Optional[int] = ..., participant: _Optional[bytes] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("federation", "participant", "earlier_requests")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    EARLIER_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    participant: bytes
    earlier_requests: int
    def __init__(self, federation: _Optional[bytes] = ..., participant: _Optional[bytes] = ..., earlier_requests: _Optional[int] = ...) -> None: ...

class Mark(_message.Message):
    __slots__ = ("commitment_round", "marked_round", "pairs", "references", "counts", "uncontrolled", "blank_seeds", "probes")
    COMMITMENT_ROUND_FIELD_NUMBER: _ClassVar[int]
    MARKED_ROUND_FIELD_NUMBER: _ClassVar[int]
    PAIRS_FIELD_NUMBER: _ClassVar[int]
    REFERENCES_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    UNCONTROLLED_FIELD_NUMBER: _ClassVar[int]
    BLANK_SEEDS_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    commitment_round: int
    marked_round: int
    pairs: int
    references: int
    counts: Counts
    uncontrolled: bool
    blank_seeds: _containers.RepeatedScalarFieldContainer[bytes]
    probes: bytes
    def __init__(self, commitment_round: _Optional[int] = ..., marked_round: _Optional[int] = ..., pairs: _Optional[int] = ..., references: _Optional[int] = ..., counts: _Optional[_Union[Counts, _Mapping]] = ..., uncontrolled: bool = ..., blank_seeds: _Optional[_Iterable[bytes]] = ..., probes: _Optional[bytes] = ...) -> None: ...

class SeededProbes(_message.Message):
    __slots__ = ("seed", "inputs", "labels", "thresholds")
    SEED_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    seed: bytes
    inputs: _containers.RepeatedScalarFieldContainer[int]
    labels: _containers.RepeatedScalarFieldContainer[int]
    thresholds: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, seed: _Optional[bytes] = ..., inputs: _Optional[_Iterable[int]] = ..., labels: _Optional[_Iterable[int]] = ..., thresholds: _Optional[_Iterable[float]] = ...) -> None: ...

class Counts(_message.Message):
    __slots__ = ("marks_right", "controls_right", "references_right")
    MARKS_RIGHT_FIELD_NUMBER: _ClassVar[int]
    CONTROLS_RIGHT_FIELD_NUMBER: _ClassVar[int]
    REFERENCES_RIGHT_FIELD_NUMBER: _ClassVar[int]
    marks_right: int
    controls_right: int
    references_right: int
    def __init__(self, marks_right: _Optional[int] = ..., controls_right: _Optional[int] = ..., references_right: _Optional[int] = ...) -> None: ...

class ErasureRequest(_message.Message):
    __slots__ = ("federation", "participant", "partial", "signed_ms", "mark", "records")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    SIGNED_MS_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    participant: bytes
    partial: bool
    signed_ms: int
    mark: Mark
    records: bytes
    def __init__(self, federation: _Optional[bytes] = ..., participant: _Optional[bytes] = ..., partial: bool = ..., signed_ms: _Optional[int] = ..., mark: _Optional[_Union[Mark, _Mapping]] = ..., records: _Optional[bytes] = ...) -> None: ...

class Countersignature(_message.Message):
    __slots__ = ("request", "organisation", "received_ms")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    ORGANISATION_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_MS_FIELD_NUMBER: _ClassVar[int]
    request: bytes
    organisation: str
    received_ms: int
    def __init__(self, request: _Optional[bytes] = ..., organisation: _Optional[str] = ..., received_ms: _Optional[int] = ...) -> None: ...

class Filing(_message.Message):
    __slots__ = ("notice", "request", "outcome", "countersignature")
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    COUNTERSIGNATURE_FIELD_NUMBER: _ClassVar[int]
    notice: Signed
    request: Signed
    outcome: Signed
    countersignature: Signed
    def __init__(self, notice: _Optional[_Union[Signed, _Mapping]] = ..., request: _Optional[_Union[Signed, _Mapping]] = ..., outcome: _Optional[_Union[Signed, _Mapping]] = ..., countersignature: _Optional[_Union[Signed, _Mapping]] = ...) -> None: ...

class Answers(_message.Message):
    __slots__ = ("federation", "model", "probes", "labels")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    model: bytes
    probes: _containers.RepeatedScalarFieldContainer[bytes]
    labels: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, federation: _Optional[bytes] = ..., model: _Optional[bytes] = ..., probes: _Optional[_Iterable[bytes]] = ..., labels: _Optional[_Iterable[int]] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("federation", "request", "seed", "labels", "answers")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    request: bytes
    seed: bytes
    labels: _containers.RepeatedScalarFieldContainer[int]
    answers: _containers.RepeatedCompositeFieldContainer[Signed]
    def __init__(self, federation: _Optional[bytes] = ..., request: _Optional[bytes] = ..., seed: _Optional[bytes] = ..., labels: _Optional[_Iterable[int]] = ..., answers: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ...) -> None: ...

class Recheck(_message.Message):
    __slots__ = ("request", "counts", "false_answers", "organisation", "auditor", "recorded_ms")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    FALSE_ANSWERS_FIELD_NUMBER: _ClassVar[int]
    ORGANISATION_FIELD_NUMBER: _ClassVar[int]
    AUDITOR_FIELD_NUMBER: _ClassVar[int]
    RECORDED_MS_FIELD_NUMBER: _ClassVar[int]
    request: bytes
    counts: Counts
    false_answers: int
    organisation: str
    auditor: bytes
    recorded_ms: int
    def __init__(self, request: _Optional[bytes] = ..., counts: _Optional[_Union[Counts, _Mapping]] = ..., false_answers: _Optional[int] = ..., organisation: _Optional[str] = ..., auditor: _Optional[bytes] = ..., recorded_ms: _Optional[int] = ...) -> None: ...

class Attempt(_message.Message):
    __slots__ = ("method", "started_ms", "from_round", "to_round", "applied", "deleted_ms", "deleted_models", "deleted_updates", "done_ms", "model_round", "renaming", "named_before", "named_retrained")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    STARTED_MS_FIELD_NUMBER: _ClassVar[int]
    FROM_ROUND_FIELD_NUMBER: _ClassVar[int]
    TO_ROUND_FIELD_NUMBER: _ClassVar[int]
    APPLIED_FIELD_NUMBER: _ClassVar[int]
    DELETED_MS_FIELD_NUMBER: _ClassVar[int]
    DELETED_MODELS_FIELD_NUMBER: _ClassVar[int]
    DELETED_UPDATES_FIELD_NUMBER: _ClassVar[int]
    DONE_MS_FIELD_NUMBER: _ClassVar[int]
    MODEL_ROUND_FIELD_NUMBER: _ClassVar[int]
    RENAMING_FIELD_NUMBER: _ClassVar[int]
    NAMED_BEFORE_FIELD_NUMBER: _ClassVar[int]
    NAMED_RETRAINED_FIELD_NUMBER: _ClassVar[int]
    method: Unlearning
    started_ms: int
    from_round: int
    to_round: int
    applied: bool
    deleted_ms: int
    deleted_models: int
    deleted_updates: int
    done_ms: int
    model_round: int
    renaming: bool
    named_before: _containers.RepeatedScalarFieldContainer[int]
    named_retrained: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, method: _Optional[_Union[Unlearning, str]] = ..., started_ms: _Optional[int] = ..., from_round: _Optional[int] = ..., to_round: _Optional[int] = ..., applied: bool = ..., deleted_ms: _Optional[int] = ..., deleted_models: _Optional[int] = ..., deleted_updates: _Optional[int] = ..., done_ms: _Optional[int] = ..., model_round: _Optional[int] = ..., renaming: bool = ..., named_before: _Optional[_Iterable[int]] = ..., named_retrained: _Optional[_Iterable[int]] = ...) -> None: ...

class Test(_message.Message):
    __slots__ = ("attempt", "model_round", "recorded_ms", "counts", "finding", "doubt", "p_value", "gap_bound", "confidence", "coins")
    class Doubt(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NO_DOUBT: _ClassVar[Test.Doubt]
        MARK_NEVER_TOOK: _ClassVar[Test.Doubt]
        GAP_TOO_WIDE: _ClassVar[Test.Doubt]
        ACCURACY_FELL: _ClassVar[Test.Doubt]
        MARK_TOO_OLD: _ClassVar[Test.Doubt]
        NO_CONTROLS: _ClassVar[Test.Doubt]
        BORDERLINE: _ClassVar[Test.Doubt]
    NO_DOUBT: Test.Doubt
    MARK_NEVER_TOOK: Test.Doubt
    GAP_TOO_WIDE: Test.Doubt
    ACCURACY_FELL: Test.Doubt
    MARK_TOO_OLD: Test.Doubt
    NO_CONTROLS: Test.Doubt
    BORDERLINE: Test.Doubt
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    MODEL_ROUND_FIELD_NUMBER: _ClassVar[int]
    RECORDED_MS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    FINDING_FIELD_NUMBER: _ClassVar[int]
    DOUBT_FIELD_NUMBER: _ClassVar[int]
    P_VALUE_FIELD_NUMBER: _ClassVar[int]
    GAP_BOUND_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    COINS_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    model_round: int
    recorded_ms: int
    counts: Counts
    finding: Finding
    doubt: Test.Doubt
    p_value: float
    gap_bound: float
    confidence: float
    coins: int
    def __init__(self, attempt: _Optional[int] = ..., model_round: _Optional[int] = ..., recorded_ms: _Optional[int] = ..., counts: _Optional[_Union[Counts, _Mapping]] = ..., finding: _Optional[_Union[Finding, str]] = ..., doubt: _Optional[_Union[Test.Doubt, str]] = ..., p_value: _Optional[float] = ..., gap_bound: _Optional[float] = ..., confidence: _Optional[float] = ..., coins: _Optional[int] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("id", "statement", "participant", "partial", "mark", "through", "rounds", "recorded_ms", "received_ms", "deadline_ms", "countersigned_by", "noticed_ms", "alpha_ppm", "attempts", "test", "rechecks", "receipts", "also_covers", "filed_by")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATEMENT_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    THROUGH_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    RECORDED_MS_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_MS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_MS_FIELD_NUMBER: _ClassVar[int]
    COUNTERSIGNED_BY_FIELD_NUMBER: _ClassVar[int]
    NOTICED_MS_FIELD_NUMBER: _ClassVar[int]
    ALPHA_PPM_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    TEST_FIELD_NUMBER: _ClassVar[int]
    RECHECKS_FIELD_NUMBER: _ClassVar[int]
    RECEIPTS_FIELD_NUMBER: _ClassVar[int]
    ALSO_COVERS_FIELD_NUMBER: _ClassVar[int]
    FILED_BY_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    statement: Signed
    participant: bytes
    partial: bool
    mark: Mark
    through: int
    rounds: _containers.RepeatedScalarFieldContainer[int]
    recorded_ms: int
    received_ms: int
    deadline_ms: int
    countersigned_by: str
    noticed_ms: int
    alpha_ppm: int
    attempts: _containers.RepeatedCompositeFieldContainer[Attempt]
    test: Test
    rechecks: _containers.RepeatedCompositeFieldContainer[Recheck]
    receipts: _containers.RepeatedCompositeFieldContainer[Countersignature]
    also_covers: _containers.RepeatedScalarFieldContainer[bytes]
    filed_by: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[bytes] = ..., statement: _Optional[_Union[Signed, _Mapping]] = ..., participant: _Optional[bytes] = ..., partial: bool = ..., mark: _Optional[_Union[Mark, _Mapping]] = ..., through: _Optional[int] = ..., rounds: _Optional[_Iterable[int]] = ..., recorded_ms: _Optional[int] = ..., received_ms: _Optional[int] = ..., deadline_ms: _Optional[int] = ..., countersigned_by: _Optional[str] = ..., noticed_ms: _Optional[int] = ..., alpha_ppm: _Optional[int] = ..., attempts: _Optional[_Iterable[_Union[Attempt, _Mapping]]] = ..., test: _Optional[_Union[Test, _Mapping]] = ..., rechecks: _Optional[_Iterable[_Union[Recheck, _Mapping]]] = ..., receipts: _Optional[_Iterable[_Union[Countersignature, _Mapping]]] = ..., also_covers: _Optional[_Iterable[bytes]] = ..., filed_by: _Optional[_Iterable[str]] = ...) -> None: ...

class Unlearn(_message.Message):
    __slots__ = ("requests", "method")
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedScalarFieldContainer[bytes]
    method: Unlearning
    def __init__(self, requests: _Optional[_Iterable[bytes]] = ..., method: _Optional[_Union[Unlearning, str]] = ...) -> None: ...

class RequestId(_message.Message):
    __slots__ = ("request",)
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    request: bytes
    def __init__(self, request: _Optional[bytes] = ...) -> None: ...

class Erased(_message.Message):
    __slots__ = ("model", "all_updates", "updates")
    class One(_message.Message):
        __slots__ = ("participant", "request")
        PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
        REQUEST_FIELD_NUMBER: _ClassVar[int]
        participant: bytes
        request: bytes
        def __init__(self, participant: _Optional[bytes] = ..., request: _Optional[bytes] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ALL_UPDATES_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    model: bytes
    all_updates: bytes
    updates: _containers.RepeatedCompositeFieldContainer[Erased.One]
    def __init__(self, model: _Optional[bytes] = ..., all_updates: _Optional[bytes] = ..., updates: _Optional[_Iterable[_Union[Erased.One, _Mapping]]] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("kind", "lineage", "finding", "model_round", "model", "overdue", "testable", "false_answers", "as_of_ms")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PENDING: _ClassVar[Verdict.Kind]
        FORGOTTEN: _ClassVar[Verdict.Kind]
        EXCLUDED_BY_LINEAGE: _ClassVar[Verdict.Kind]
        APPROXIMATELY_FORGOTTEN: _ClassVar[Verdict.Kind]
        DISPUTED: _ClassVar[Verdict.Kind]
        INCONCLUSIVE: _ClassVar[Verdict.Kind]
        NOT_FORGOTTEN: _ClassVar[Verdict.Kind]
    PENDING: Verdict.Kind
    FORGOTTEN: Verdict.Kind
    EXCLUDED_BY_LINEAGE: Verdict.Kind
    APPROXIMATELY_FORGOTTEN: Verdict.Kind
    DISPUTED: Verdict.Kind
    INCONCLUSIVE: Verdict.Kind
    NOT_FORGOTTEN: Verdict.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    FINDING_FIELD_NUMBER: _ClassVar[int]
    MODEL_ROUND_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OVERDUE_FIELD_NUMBER: _ClassVar[int]
    TESTABLE_FIELD_NUMBER: _ClassVar[int]
    FALSE_ANSWERS_FIELD_NUMBER: _ClassVar[int]
    AS_OF_MS_FIELD_NUMBER: _ClassVar[int]
    kind: Verdict.Kind
    lineage: Lineage
    finding: Finding
    model_round: int
    model: bytes
    overdue: bool
    testable: bool
    false_answers: bool
    as_of_ms: int
    def __init__(self, kind: _Optional[_Union[Verdict.Kind, str]] = ..., lineage: _Optional[_Union[Lineage, str]] = ..., finding: _Optional[_Union[Finding, str]] = ..., model_round: _Optional[int] = ..., model: _Optional[bytes] = ..., overdue: bool = ..., testable: bool = ..., false_answers: bool = ..., as_of_ms: _Optional[int] = ...) -> None: ...

class Grounds(_message.Message):
    __slots__ = ("as_of_ms", "model_round", "model", "lineage", "current_tainted", "depth", "target_depth", "nobody_left", "named", "tested", "leaver_took_part")
    AS_OF_MS_FIELD_NUMBER: _ClassVar[int]
    MODEL_ROUND_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    CURRENT_TAINTED_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    TARGET_DEPTH_FIELD_NUMBER: _ClassVar[int]
    NOBODY_LEFT_FIELD_NUMBER: _ClassVar[int]
    NAMED_FIELD_NUMBER: _ClassVar[int]
    TESTED_FIELD_NUMBER: _ClassVar[int]
    LEAVER_TOOK_PART_FIELD_NUMBER: _ClassVar[int]
    as_of_ms: int
    model_round: int
    model: bytes
    lineage: Lineage
    current_tainted: bool
    depth: int
    target_depth: int
    nobody_left: bool
    named: bool
    tested: bool
    leaver_took_part: bool
    def __init__(self, as_of_ms: _Optional[int] = ..., model_round: _Optional[int] = ..., model: _Optional[bytes] = ..., lineage: _Optional[_Union[Lineage, str]] = ..., current_tainted: bool = ..., depth: _Optional[int] = ..., target_depth: _Optional[int] = ..., nobody_left: bool = ..., named: bool = ..., tested: bool = ..., leaver_took_part: bool = ...) -> None: ...

class Ask(_message.Message):
    __slots__ = ("nonce", "participant", "round", "absent", "request", "taint")
    NONCE_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    TAINT_FIELD_NUMBER: _ClassVar[int]
    nonce: bytes
    participant: bytes
    round: int
    absent: _containers.RepeatedScalarFieldContainer[bytes]
    request: bytes
    taint: bool
    def __init__(self, nonce: _Optional[bytes] = ..., participant: _Optional[bytes] = ..., round: _Optional[int] = ..., absent: _Optional[_Iterable[bytes]] = ..., request: _Optional[bytes] = ..., taint: bool = ...) -> None: ...

class Asks(_message.Message):
    __slots__ = ("asks",)
    ASKS_FIELD_NUMBER: _ClassVar[int]
    asks: _containers.RepeatedCompositeFieldContainer[Ask]
    def __init__(self, asks: _Optional[_Iterable[_Union[Ask, _Mapping]]] = ...) -> None: ...

class Members(_message.Message):
    __slots__ = ("round", "accumulators", "updates")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    ACCUMULATORS_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    round: int
    accumulators: _containers.RepeatedScalarFieldContainer[bytes]
    updates: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, round: _Optional[int] = ..., accumulators: _Optional[_Iterable[bytes]] = ..., updates: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("participant", "answered", "update", "witness", "absences", "request", "verdict", "line", "tainting", "grounds", "old_verdict")
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    WITNESS_FIELD_NUMBER: _ClassVar[int]
    ABSENCES_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    TAINTING_FIELD_NUMBER: _ClassVar[int]
    GROUNDS_FIELD_NUMBER: _ClassVar[int]
    OLD_VERDICT_FIELD_NUMBER: _ClassVar[int]
    participant: Participant
    answered: bool
    update: Update
    witness: bytes
    absences: _containers.RepeatedScalarFieldContainer[bytes]
    request: Request
    verdict: Verdict
    line: _containers.RepeatedCompositeFieldContainer[Members]
    tainting: _containers.RepeatedScalarFieldContainer[bytes]
    grounds: Grounds
    old_verdict: Verdict
    def __init__(self, participant: _Optional[_Union[Participant, _Mapping]] = ..., answered: bool = ..., update: _Optional[_Union[Update, _Mapping]] = ..., witness: _Optional[bytes] = ..., absences: _Optional[_Iterable[bytes]] = ..., request: _Optional[_Union[Request, _Mapping]] = ..., verdict: _Optional[_Union[Verdict, _Mapping]] = ..., line: _Optional[_Iterable[_Union[Members, _Mapping]]] = ..., tainting: _Optional[_Iterable[bytes]] = ..., grounds: _Optional[_Union[Grounds, _Mapping]] = ..., old_verdict: _Optional[_Union[Verdict, _Mapping]] = ...) -> None: ...

class View(_message.Message):
    __slots__ = ("federation", "head", "rounds", "replies")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    HEAD_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    REPLIES_FIELD_NUMBER: _ClassVar[int]
    federation: Federation
    head: Head
    rounds: _containers.RepeatedCompositeFieldContainer[Round]
    replies: _containers.RepeatedCompositeFieldContainer[Reply]
    def __init__(self, federation: _Optional[_Union[Federation, _Mapping]] = ..., head: _Optional[_Union[Head, _Mapping]] = ..., rounds: _Optional[_Iterable[_Union[Round, _Mapping]]] = ..., replies: _Optional[_Iterable[_Union[Reply, _Mapping]]] = ...) -> None: ...
