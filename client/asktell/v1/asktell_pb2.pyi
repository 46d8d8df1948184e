from google.protobuf import descriptor_pb2 as _descriptor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CLOSED: _ClassVar[Role]
    READ: _ClassVar[Role]
    WORK: _ClassVar[Role]
    ADMIN: _ClassVar[Role]
CLOSED: Role
READ: Role
WORK: Role
ADMIN: Role
ROLE_FIELD_NUMBER: _ClassVar[int]
role: _descriptor.FieldDescriptor

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Tuple(_message.Message):
    __slots__ = ("items",)
    class Item(_message.Message):
        __slots__ = ("number", "integer", "text", "flag")
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        INTEGER_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        FLAG_FIELD_NUMBER: _ClassVar[int]
        number: float
        integer: int
        text: str
        flag: bool
        def __init__(self, number: _Optional[float] = ..., integer: _Optional[int] = ..., text: _Optional[str] = ..., flag: _Optional[bool] = ...) -> None: ...
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Tuple.Item]
    def __init__(self, items: _Optional[_Iterable[_Union[Tuple.Item, _Mapping]]] = ...) -> None: ...

class Scalar(_message.Message):
    __slots__ = ("number", "integer", "text", "flag", "tuple")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    number: float
    integer: int
    text: str
    flag: bool
    tuple: Tuple
    def __init__(self, number: _Optional[float] = ..., integer: _Optional[int] = ..., text: _Optional[str] = ..., flag: _Optional[bool] = ..., tuple: _Optional[_Union[Tuple, _Mapping]] = ...) -> None: ...

class Param(_message.Message):
    __slots__ = ("name", "number", "integer", "text", "flag", "tuple")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    number: float
    integer: int
    text: str
    flag: bool
    tuple: Tuple
    def __init__(self, name: _Optional[str] = ..., number: _Optional[float] = ..., integer: _Optional[int] = ..., text: _Optional[str] = ..., flag: _Optional[bool] = ..., tuple: _Optional[_Union[Tuple, _Mapping]] = ...) -> None: ...

class Descriptors(_message.Message):
    __slots__ = ("labels", "columns")
    class Column(_message.Message):
        __slots__ = ("name", "values")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        name: str
        values: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...
    LABELS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.RepeatedCompositeFieldContainer[Scalar]
    columns: _containers.RepeatedCompositeFieldContainer[Descriptors.Column]
    def __init__(self, labels: _Optional[_Iterable[_Union[Scalar, _Mapping]]] = ..., columns: _Optional[_Iterable[_Union[Descriptors.Column, _Mapping]]] = ...) -> None: ...

class Parameter(_message.Message):
    __slots__ = ("name", "type", "low", "high", "log", "step", "values", "when", "context", "descriptors", "fidelity")
    class Condition(_message.Message):
        __slots__ = ("parameter", "values", "alternative")
        PARAMETER_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        ALTERNATIVE_FIELD_NUMBER: _ClassVar[int]
        parameter: str
        values: _containers.RepeatedCompositeFieldContainer[Scalar]
        alternative: int
        def __init__(self, parameter: _Optional[str] = ..., values: _Optional[_Iterable[_Union[Scalar, _Mapping]]] = ..., alternative: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTORS_FIELD_NUMBER: _ClassVar[int]
    FIDELITY_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    low: float
    high: float
    log: bool
    step: float
    values: _containers.RepeatedCompositeFieldContainer[Scalar]
    when: _containers.RepeatedCompositeFieldContainer[Parameter.Condition]
    context: bool
    descriptors: Descriptors
    fidelity: bool
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., log: _Optional[bool] = ..., step: _Optional[float] = ..., values: _Optional[_Iterable[_Union[Scalar, _Mapping]]] = ..., when: _Optional[_Iterable[_Union[Parameter.Condition, _Mapping]]] = ..., context: _Optional[bool] = ..., descriptors: _Optional[_Union[Descriptors, _Mapping]] = ..., fidelity: _Optional[bool] = ...) -> None: ...

class Pool(_message.Message):
    __slots__ = ("columns", "fidelity")
    class Column(_message.Message):
        __slots__ = ("name", "values", "descriptors")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        DESCRIPTORS_FIELD_NUMBER: _ClassVar[int]
        name: str
        values: _containers.RepeatedCompositeFieldContainer[Scalar]
        descriptors: Descriptors
        def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[_Union[Scalar, _Mapping]]] = ..., descriptors: _Optional[_Union[Descriptors, _Mapping]] = ...) -> None: ...
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    FIDELITY_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedCompositeFieldContainer[Pool.Column]
    fidelity: str
    def __init__(self, columns: _Optional[_Iterable[_Union[Pool.Column, _Mapping]]] = ..., fidelity: _Optional[str] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("kernel", "mean", "amplitude", "lengthscale", "lengthscales", "noise", "joint", "basis", "waves")
    class Basis(_message.Message):
        __slots__ = ("name", "terms", "mean", "sd")
        class Term(_message.Message):
            __slots__ = ("parameters",)
            PARAMETERS_FIELD_NUMBER: _ClassVar[int]
            parameters: _containers.RepeatedScalarFieldContainer[str]
            def __init__(self, parameters: _Optional[_Iterable[str]] = ...) -> None: ...
        NAME_FIELD_NUMBER: _ClassVar[int]
        TERMS_FIELD_NUMBER: _ClassVar[int]
        MEAN_FIELD_NUMBER: _ClassVar[int]
        SD_FIELD_NUMBER: _ClassVar[int]
        name: str
        terms: _containers.RepeatedCompositeFieldContainer[Model.Basis.Term]
        mean: _containers.RepeatedScalarFieldContainer[float]
        sd: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, name: _Optional[str] = ..., terms: _Optional[_Iterable[_Union[Model.Basis.Term, _Mapping]]] = ..., mean: _Optional[_Iterable[float]] = ..., sd: _Optional[_Iterable[float]] = ...) -> None: ...
    class Wave(_message.Message):
        __slots__ = ("weight", "frequency", "frequencies", "lengthscale", "lengthscales")
        class FrequenciesEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: float
            def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
        class LengthscalesEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: float
            def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
        WEIGHT_FIELD_NUMBER: _ClassVar[int]
        FREQUENCY_FIELD_NUMBER: _ClassVar[int]
        FREQUENCIES_FIELD_NUMBER: _ClassVar[int]
        LENGTHSCALE_FIELD_NUMBER: _ClassVar[int]
        LENGTHSCALES_FIELD_NUMBER: _ClassVar[int]
        weight: float
        frequency: float
        frequencies: _containers.ScalarMap[str, float]
        lengthscale: float
        lengthscales: _containers.ScalarMap[str, float]
        def __init__(self, weight: _Optional[float] = ..., frequency: _Optional[float] = ..., frequencies: _Optional[_Mapping[str, float]] = ..., lengthscale: _Optional[float] = ..., lengthscales: _Optional[_Mapping[str, float]] = ...) -> None: ...
    class LengthscalesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    AMPLITUDE_FIELD_NUMBER: _ClassVar[int]
    LENGTHSCALE_FIELD_NUMBER: _ClassVar[int]
    LENGTHSCALES_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    JOINT_FIELD_NUMBER: _ClassVar[int]
    BASIS_FIELD_NUMBER: _ClassVar[int]
    WAVES_FIELD_NUMBER: _ClassVar[int]
    kernel: str
    mean: float
    amplitude: float
    lengthscale: float
    lengthscales: _containers.ScalarMap[str, float]
    noise: float
    joint: bool
    basis: Model.Basis
    waves: _containers.RepeatedCompositeFieldContainer[Model.Wave]
    def __init__(self, kernel: _Optional[str] = ..., mean: _Optional[float] = ..., amplitude: _Optional[float] = ..., lengthscale: _Optional[float] = ..., lengthscales: _Optional[_Mapping[str, float]] = ..., noise: _Optional[float] = ..., joint: _Optional[bool] = ..., basis: _Optional[_Union[Model.Basis, _Mapping]] = ..., waves: _Optional[_Iterable[_Union[Model.Wave, _Mapping]]] = ...) -> None: ...

class Definition(_message.Message):
    __slots__ = ("space", "pool", "minimize", "maximize", "match", "outcomes", "constraints", "budget", "seed", "lease", "model", "policy", "replicates", "thresholds", "deadline", "target", "convergence", "early_stopping", "max_step", "guess", "related", "previous", "version", "outcome_ranges", "cost", "cost_budget")
    class Convergence(_message.Message):
        __slots__ = ("gain", "probability")
        GAIN_FIELD_NUMBER: _ClassVar[int]
        PROBABILITY_FIELD_NUMBER: _ClassVar[int]
        gain: float
        probability: float
        def __init__(self, gain: _Optional[float] = ..., probability: _Optional[float] = ...) -> None: ...
    class OutcomeRange(_message.Message):
        __slots__ = ("low", "high")
        LOW_FIELD_NUMBER: _ClassVar[int]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        low: float
        high: float
        def __init__(self, low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...
    class Related(_message.Message):
        __slots__ = ("params", "value", "study")
        PARAMS_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        STUDY_FIELD_NUMBER: _ClassVar[int]
        params: _containers.RepeatedCompositeFieldContainer[Param]
        value: float
        study: str
        def __init__(self, params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., value: _Optional[float] = ..., study: _Optional[str] = ...) -> None: ...
    class MatchEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class ThresholdsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class OutcomeRangesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Definition.OutcomeRange
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Definition.OutcomeRange, _Mapping]] = ...) -> None: ...
    SPACE_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    MINIMIZE_FIELD_NUMBER: _ClassVar[int]
    MAXIMIZE_FIELD_NUMBER: _ClassVar[int]
    MATCH_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    REPLICATES_FIELD_NUMBER: _ClassVar[int]
    THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    CONVERGENCE_FIELD_NUMBER: _ClassVar[int]
    EARLY_STOPPING_FIELD_NUMBER: _ClassVar[int]
    MAX_STEP_FIELD_NUMBER: _ClassVar[int]
    GUESS_FIELD_NUMBER: _ClassVar[int]
    RELATED_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_RANGES_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    COST_BUDGET_FIELD_NUMBER: _ClassVar[int]
    space: _containers.RepeatedCompositeFieldContainer[Parameter]
    pool: Pool
    minimize: _containers.RepeatedScalarFieldContainer[str]
    maximize: _containers.RepeatedScalarFieldContainer[str]
    match: _containers.ScalarMap[str, float]
    outcomes: _containers.RepeatedScalarFieldContainer[str]
    constraints: _containers.RepeatedScalarFieldContainer[str]
    budget: int
    seed: int
    lease: float
    model: Model
    policy: str
    replicates: int
    thresholds: _containers.ScalarMap[str, float]
    deadline: float
    target: float
    convergence: Definition.Convergence
    early_stopping: bool
    max_step: float
    guess: _containers.RepeatedCompositeFieldContainer[Param]
    related: _containers.RepeatedCompositeFieldContainer[Definition.Related]
    previous: _containers.RepeatedCompositeFieldContainer[Param]
    version: int
    outcome_ranges: _containers.MessageMap[str, Definition.OutcomeRange]
    cost: str
    cost_budget: float
    def __init__(self, space: _Optional[_Iterable[_Union[Parameter, _Mapping]]] = ..., pool: _Optional[_Union[Pool, _Mapping]] = ..., minimize: _Optional[_Iterable[str]] = ..., maximize: _Optional[_Iterable[str]] = ..., match: _Optional[_Mapping[str, float]] = ..., outcomes: _Optional[_Iterable[str]] = ..., constraints: _Optional[_Iterable[str]] = ..., budget: _Optional[int] = ..., seed: _Optional[int] = ..., lease: _Optional[float] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., policy: _Optional[str] = ..., replicates: _Optional[int] = ..., thresholds: _Optional[_Mapping[str, float]] = ..., deadline: _Optional[float] = ..., target: _Optional[float] = ..., convergence: _Optional[_Union[Definition.Convergence, _Mapping]] = ..., early_stopping: _Optional[bool] = ..., max_step: _Optional[float] = ..., guess: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., related: _Optional[_Iterable[_Union[Definition.Related, _Mapping]]] = ..., previous: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., version: _Optional[int] = ..., outcome_ranges: _Optional[_Mapping[str, Definition.OutcomeRange]] = ..., cost: _Optional[str] = ..., cost_budget: _Optional[float] = ...) -> None: ...

class Study(_message.Message):
    __slots__ = ("name", "uid", "version", "change", "counts", "spent", "budget", "paused", "finished", "objectives", "best", "live_workers", "created", "changed", "now", "spent_cost", "cost_budget")
    class CountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    SPENT_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    OBJECTIVES_FIELD_NUMBER: _ClassVar[int]
    BEST_FIELD_NUMBER: _ClassVar[int]
    LIVE_WORKERS_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    SPENT_COST_FIELD_NUMBER: _ClassVar[int]
    COST_BUDGET_FIELD_NUMBER: _ClassVar[int]
    name: str
    uid: str
    version: int
    change: int
    counts: _containers.ScalarMap[str, int]
    spent: int
    budget: int
    paused: bool
    finished: str
    objectives: _containers.RepeatedScalarFieldContainer[str]
    best: Trial
    live_workers: int
    created: float
    changed: float
    now: float
    spent_cost: float
    cost_budget: float
    def __init__(self, name: _Optional[str] = ..., uid: _Optional[str] = ..., version: _Optional[int] = ..., change: _Optional[int] = ..., counts: _Optional[_Mapping[str, int]] = ..., spent: _Optional[int] = ..., budget: _Optional[int] = ..., paused: _Optional[bool] = ..., finished: _Optional[str] = ..., objectives: _Optional[_Iterable[str]] = ..., best: _Optional[_Union[Trial, _Mapping]] = ..., live_workers: _Optional[int] = ..., created: _Optional[float] = ..., changed: _Optional[float] = ..., now: _Optional[float] = ..., spent_cost: _Optional[float] = ..., cost_budget: _Optional[float] = ...) -> None: ...

class Trial(_message.Message):
    __slots__ = ("id", "uid", "key", "state", "params", "asked", "value", "values", "upper_bounds", "lower_bounds", "noise", "gradient", "source", "reason", "worker", "handout", "repeat_of", "lease", "created", "started", "finished", "note", "metadata", "revision", "version", "cost")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class UpperBoundsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class LowerBoundsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class NoiseEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class GradientEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    ASKED_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    UPPER_BOUNDS_FIELD_NUMBER: _ClassVar[int]
    LOWER_BOUNDS_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    HANDOUT_FIELD_NUMBER: _ClassVar[int]
    REPEAT_OF_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    id: int
    uid: str
    key: str
    state: str
    params: _containers.RepeatedCompositeFieldContainer[Param]
    asked: _containers.RepeatedCompositeFieldContainer[Param]
    value: float
    values: _containers.ScalarMap[str, float]
    upper_bounds: _containers.ScalarMap[str, float]
    lower_bounds: _containers.ScalarMap[str, float]
    noise: _containers.ScalarMap[str, float]
    gradient: _containers.ScalarMap[str, float]
    source: str
    reason: str
    worker: str
    handout: int
    repeat_of: int
    lease: float
    created: float
    started: float
    finished: float
    note: str
    metadata: _containers.RepeatedCompositeFieldContainer[Param]
    revision: int
    version: int
    cost: float
    def __init__(self, id: _Optional[int] = ..., uid: _Optional[str] = ..., key: _Optional[str] = ..., state: _Optional[str] = ..., params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., asked: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., value: _Optional[float] = ..., values: _Optional[_Mapping[str, float]] = ..., upper_bounds: _Optional[_Mapping[str, float]] = ..., lower_bounds: _Optional[_Mapping[str, float]] = ..., noise: _Optional[_Mapping[str, float]] = ..., gradient: _Optional[_Mapping[str, float]] = ..., source: _Optional[str] = ..., reason: _Optional[str] = ..., worker: _Optional[str] = ..., handout: _Optional[int] = ..., repeat_of: _Optional[int] = ..., lease: _Optional[float] = ..., created: _Optional[float] = ..., started: _Optional[float] = ..., finished: _Optional[float] = ..., note: _Optional[str] = ..., metadata: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., revision: _Optional[int] = ..., version: _Optional[int] = ..., cost: _Optional[float] = ...) -> None: ...

class HelloRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class HelloResponse(_message.Message):
    __slots__ = ("database_uid", "place")
    DATABASE_UID_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    database_uid: str
    place: str
    def __init__(self, database_uid: _Optional[str] = ..., place: _Optional[str] = ...) -> None: ...

class StudyRequest(_message.Message):
    __slots__ = ("study", "study_uid")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ...) -> None: ...

class TrialRequest(_message.Message):
    __slots__ = ("study", "study_uid", "trial", "trial_uid")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    TRIAL_UID_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    trial: int
    trial_uid: str
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., trial: _Optional[int] = ..., trial_uid: _Optional[str] = ...) -> None: ...

class OpenStudyRequest(_message.Message):
    __slots__ = ("study", "request_id", "definition")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    study: str
    request_id: str
    definition: Definition
    def __init__(self, study: _Optional[str] = ..., request_id: _Optional[str] = ..., definition: _Optional[_Union[Definition, _Mapping]] = ...) -> None: ...

class ListStudiesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListStudiesResponse(_message.Message):
    __slots__ = ("studies",)
    STUDIES_FIELD_NUMBER: _ClassVar[int]
    studies: _containers.RepeatedCompositeFieldContainer[Study]
    def __init__(self, studies: _Optional[_Iterable[_Union[Study, _Mapping]]] = ...) -> None: ...

class UpdateStudyRequest(_message.Message):
    __slots__ = ("study", "study_uid", "request_id", "definition", "clear", "paused", "if_version")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    definition: Definition
    clear: _containers.RepeatedScalarFieldContainer[str]
    paused: bool
    if_version: int
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ..., definition: _Optional[_Union[Definition, _Mapping]] = ..., clear: _Optional[_Iterable[str]] = ..., paused: _Optional[bool] = ..., if_version: _Optional[int] = ...) -> None: ...

class DeleteStudyRequest(_message.Message):
    __slots__ = ("study", "study_uid", "request_id")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class AskRequest(_message.Message):
    __slots__ = ("study", "study_uid", "request_id", "count", "fixed", "lease", "leased", "worker", "session", "skip", "shared", "replicate_count", "plate_size", "rounded")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FIXED_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    LEASED_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    REPLICATE_COUNT_FIELD_NUMBER: _ClassVar[int]
    PLATE_SIZE_FIELD_NUMBER: _ClassVar[int]
    ROUNDED_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    count: int
    fixed: _containers.RepeatedCompositeFieldContainer[Param]
    lease: float
    leased: bool
    worker: str
    session: str
    skip: _containers.RepeatedScalarFieldContainer[str]
    shared: _containers.RepeatedScalarFieldContainer[str]
    replicate_count: int
    plate_size: int
    rounded: bool
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ..., count: _Optional[int] = ..., fixed: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., lease: _Optional[float] = ..., leased: _Optional[bool] = ..., worker: _Optional[str] = ..., session: _Optional[str] = ..., skip: _Optional[_Iterable[str]] = ..., shared: _Optional[_Iterable[str]] = ..., replicate_count: _Optional[int] = ..., plate_size: _Optional[int] = ..., rounded: _Optional[bool] = ...) -> None: ...

class AskResponse(_message.Message):
    __slots__ = ("trials", "finished", "wait")
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    trials: _containers.RepeatedCompositeFieldContainer[Trial]
    finished: str
    wait: bool
    def __init__(self, trials: _Optional[_Iterable[_Union[Trial, _Mapping]]] = ..., finished: _Optional[str] = ..., wait: _Optional[bool] = ...) -> None: ...

class TellRequest(_message.Message):
    __slots__ = ("study", "study_uid", "request_id", "trial", "trial_uid", "handout", "value", "values", "upper_bounds", "lower_bounds", "noise", "noises", "gradient", "params", "correct", "reason", "failed", "not_after", "note", "if_revision", "if_version", "stopped")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class UpperBoundsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class LowerBoundsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class NoisesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class GradientEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    TRIAL_UID_FIELD_NUMBER: _ClassVar[int]
    HANDOUT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    UPPER_BOUNDS_FIELD_NUMBER: _ClassVar[int]
    LOWER_BOUNDS_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    NOISES_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    CORRECT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    NOT_AFTER_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    IF_REVISION_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    trial: int
    trial_uid: str
    handout: int
    value: float
    values: _containers.ScalarMap[str, float]
    upper_bounds: _containers.ScalarMap[str, float]
    lower_bounds: _containers.ScalarMap[str, float]
    noise: float
    noises: _containers.ScalarMap[str, float]
    gradient: _containers.ScalarMap[str, float]
    params: _containers.RepeatedCompositeFieldContainer[Param]
    correct: bool
    reason: str
    failed: bool
    not_after: float
    note: str
    if_revision: int
    if_version: int
    stopped: bool
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ..., trial: _Optional[int] = ..., trial_uid: _Optional[str] = ..., handout: _Optional[int] = ..., value: _Optional[float] = ..., values: _Optional[_Mapping[str, float]] = ..., upper_bounds: _Optional[_Mapping[str, float]] = ..., lower_bounds: _Optional[_Mapping[str, float]] = ..., noise: _Optional[float] = ..., noises: _Optional[_Mapping[str, float]] = ..., gradient: _Optional[_Mapping[str, float]] = ..., params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., correct: _Optional[bool] = ..., reason: _Optional[str] = ..., failed: _Optional[bool] = ..., not_after: _Optional[float] = ..., note: _Optional[str] = ..., if_revision: _Optional[int] = ..., if_version: _Optional[int] = ..., stopped: _Optional[bool] = ...) -> None: ...

class TrialChange(_message.Message):
    __slots__ = ("study", "study_uid", "request_id", "trial", "trial_uid", "handout", "reason", "retry", "hold", "note", "if_revision", "if_version")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    TRIAL_UID_FIELD_NUMBER: _ClassVar[int]
    HANDOUT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    IF_REVISION_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    trial: int
    trial_uid: str
    handout: int
    reason: str
    retry: bool
    hold: bool
    note: str
    if_revision: int
    if_version: int
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ..., trial: _Optional[int] = ..., trial_uid: _Optional[str] = ..., handout: _Optional[int] = ..., reason: _Optional[str] = ..., retry: _Optional[bool] = ..., hold: _Optional[bool] = ..., note: _Optional[str] = ..., if_revision: _Optional[int] = ..., if_version: _Optional[int] = ...) -> None: ...

class AddResultsRequest(_message.Message):
    __slots__ = ("study", "study_uid", "request_id", "results", "if_size")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    IF_SIZE_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    results: _containers.RepeatedCompositeFieldContainer[TellRequest]
    if_size: int
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ..., results: _Optional[_Iterable[_Union[TellRequest, _Mapping]]] = ..., if_size: _Optional[int] = ...) -> None: ...

class AddResultsResponse(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, ids: _Optional[_Iterable[int]] = ...) -> None: ...

class EnqueueRequest(_message.Message):
    __slots__ = ("study", "study_uid", "request_id", "params")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    params: _containers.RepeatedCompositeFieldContainer[Param]
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ..., params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ("study", "study_uid", "trial_uids")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    TRIAL_UIDS_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    trial_uids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., trial_uids: _Optional[_Iterable[str]] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ("study", "study_uid", "request_id", "trial", "trial_uid", "step", "value", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    TRIAL_UID_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    trial: int
    trial_uid: str
    step: float
    value: float
    values: _containers.ScalarMap[str, float]
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ..., trial: _Optional[int] = ..., trial_uid: _Optional[str] = ..., step: _Optional[float] = ..., value: _Optional[float] = ..., values: _Optional[_Mapping[str, float]] = ...) -> None: ...

class ReportResponse(_message.Message):
    __slots__ = ("stop",)
    STOP_FIELD_NUMBER: _ClassVar[int]
    stop: bool
    def __init__(self, stop: _Optional[bool] = ...) -> None: ...

class AnnotateRequest(_message.Message):
    __slots__ = ("study", "study_uid", "request_id", "trial", "trial_uid", "note", "metadata", "if_note", "if_version")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    TRIAL_UID_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    IF_NOTE_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    request_id: str
    trial: int
    trial_uid: str
    note: str
    metadata: _containers.RepeatedCompositeFieldContainer[Param]
    if_note: str
    if_version: int
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., request_id: _Optional[str] = ..., trial: _Optional[int] = ..., trial_uid: _Optional[str] = ..., note: _Optional[str] = ..., metadata: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., if_note: _Optional[str] = ..., if_version: _Optional[int] = ...) -> None: ...

class ListTrialsRequest(_message.Message):
    __slots__ = ("study", "study_uid", "after", "limit", "states", "since")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    after: int
    limit: int
    states: _containers.RepeatedScalarFieldContainer[str]
    since: int
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., after: _Optional[int] = ..., limit: _Optional[int] = ..., states: _Optional[_Iterable[str]] = ..., since: _Optional[int] = ...) -> None: ...

class TrialPage(_message.Message):
    __slots__ = ("trials", "next")
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    trials: _containers.RepeatedCompositeFieldContainer[Trial]
    next: int
    def __init__(self, trials: _Optional[_Iterable[_Union[Trial, _Mapping]]] = ..., next: _Optional[int] = ...) -> None: ...

class ListRevisionsResponse(_message.Message):
    __slots__ = ("revisions",)
    class Revision(_message.Message):
        __slots__ = ("params", "values", "upper_bounds", "lower_bounds", "reason", "time", "state")
        class ValuesEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: float
            def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
        class UpperBoundsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: float
            def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
        class LowerBoundsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: float
            def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
        PARAMS_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        UPPER_BOUNDS_FIELD_NUMBER: _ClassVar[int]
        LOWER_BOUNDS_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        TIME_FIELD_NUMBER: _ClassVar[int]
        STATE_FIELD_NUMBER: _ClassVar[int]
        params: _containers.RepeatedCompositeFieldContainer[Param]
        values: _containers.ScalarMap[str, float]
        upper_bounds: _containers.ScalarMap[str, float]
        lower_bounds: _containers.ScalarMap[str, float]
        reason: str
        time: float
        state: str
        def __init__(self, params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., values: _Optional[_Mapping[str, float]] = ..., upper_bounds: _Optional[_Mapping[str, float]] = ..., lower_bounds: _Optional[_Mapping[str, float]] = ..., reason: _Optional[str] = ..., time: _Optional[float] = ..., state: _Optional[str] = ...) -> None: ...
    REVISIONS_FIELD_NUMBER: _ClassVar[int]
    revisions: _containers.RepeatedCompositeFieldContainer[ListRevisionsResponse.Revision]
    def __init__(self, revisions: _Optional[_Iterable[_Union[ListRevisionsResponse.Revision, _Mapping]]] = ...) -> None: ...

class ListCurvesRequest(_message.Message):
    __slots__ = ("study", "study_uid", "trials", "after", "outcome")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    trials: _containers.RepeatedScalarFieldContainer[int]
    after: int
    outcome: str
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., trials: _Optional[_Iterable[int]] = ..., after: _Optional[int] = ..., outcome: _Optional[str] = ...) -> None: ...

class ListCurvesResponse(_message.Message):
    __slots__ = ("curves", "next")
    class Curve(_message.Message):
        __slots__ = ("trial", "steps", "values")
        TRIAL_FIELD_NUMBER: _ClassVar[int]
        STEPS_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        trial: int
        steps: _containers.RepeatedScalarFieldContainer[float]
        values: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, trial: _Optional[int] = ..., steps: _Optional[_Iterable[float]] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...
    CURVES_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    curves: _containers.RepeatedCompositeFieldContainer[ListCurvesResponse.Curve]
    next: int
    def __init__(self, curves: _Optional[_Iterable[_Union[ListCurvesResponse.Curve, _Mapping]]] = ..., next: _Optional[int] = ...) -> None: ...

class BestResponse(_message.Message):
    __slots__ = ("trial", "outside")
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    OUTSIDE_FIELD_NUMBER: _ClassVar[int]
    trial: Trial
    outside: bool
    def __init__(self, trial: _Optional[_Union[Trial, _Mapping]] = ..., outside: _Optional[bool] = ...) -> None: ...

class Point(_message.Message):
    __slots__ = ("params",)
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    params: _containers.RepeatedCompositeFieldContainer[Param]
    def __init__(self, params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ...) -> None: ...

class OutcomeRequest(_message.Message):
    __slots__ = ("study", "study_uid", "outcome")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    outcome: str
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., outcome: _Optional[str] = ...) -> None: ...

class PredictRequest(_message.Message):
    __slots__ = ("study", "study_uid", "outcome", "points", "level", "improvement", "gradient")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    IMPROVEMENT_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    outcome: str
    points: _containers.RepeatedCompositeFieldContainer[Point]
    level: float
    improvement: bool
    gradient: bool
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., outcome: _Optional[str] = ..., points: _Optional[_Iterable[_Union[Point, _Mapping]]] = ..., level: _Optional[float] = ..., improvement: _Optional[bool] = ..., gradient: _Optional[bool] = ...) -> None: ...

class Predictions(_message.Message):
    __slots__ = ("mean", "sd", "low", "high", "median", "improvement", "gradient_names", "gradients", "is_extrapolation")
    MEAN_FIELD_NUMBER: _ClassVar[int]
    SD_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_FIELD_NUMBER: _ClassVar[int]
    IMPROVEMENT_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_NAMES_FIELD_NUMBER: _ClassVar[int]
    GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    IS_EXTRAPOLATION_FIELD_NUMBER: _ClassVar[int]
    mean: _containers.RepeatedScalarFieldContainer[float]
    sd: _containers.RepeatedScalarFieldContainer[float]
    low: _containers.RepeatedScalarFieldContainer[float]
    high: _containers.RepeatedScalarFieldContainer[float]
    median: _containers.RepeatedScalarFieldContainer[float]
    improvement: _containers.RepeatedScalarFieldContainer[float]
    gradient_names: _containers.RepeatedScalarFieldContainer[str]
    gradients: _containers.RepeatedScalarFieldContainer[float]
    is_extrapolation: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, mean: _Optional[_Iterable[float]] = ..., sd: _Optional[_Iterable[float]] = ..., low: _Optional[_Iterable[float]] = ..., high: _Optional[_Iterable[float]] = ..., median: _Optional[_Iterable[float]] = ..., improvement: _Optional[_Iterable[float]] = ..., gradient_names: _Optional[_Iterable[str]] = ..., gradients: _Optional[_Iterable[float]] = ..., is_extrapolation: _Optional[_Iterable[bool]] = ...) -> None: ...

class SampleRequest(_message.Message):
    __slots__ = ("study", "study_uid", "outcome", "points", "count", "seed")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    outcome: str
    points: _containers.RepeatedCompositeFieldContainer[Point]
    count: int
    seed: int
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., outcome: _Optional[str] = ..., points: _Optional[_Iterable[_Union[Point, _Mapping]]] = ..., count: _Optional[int] = ..., seed: _Optional[int] = ...) -> None: ...

class Paths(_message.Message):
    __slots__ = ("paths",)
    class Path(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...
    PATHS_FIELD_NUMBER: _ClassVar[int]
    paths: _containers.RepeatedCompositeFieldContainer[Paths.Path]
    def __init__(self, paths: _Optional[_Iterable[_Union[Paths.Path, _Mapping]]] = ...) -> None: ...

class RecommendRequest(_message.Message):
    __slots__ = ("study", "study_uid", "outcome", "fixed", "level", "weights")
    class WeightsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    FIXED_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    outcome: str
    fixed: _containers.RepeatedCompositeFieldContainer[Param]
    level: float
    weights: _containers.ScalarMap[str, float]
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., outcome: _Optional[str] = ..., fixed: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., level: _Optional[float] = ..., weights: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Recommendation(_message.Message):
    __slots__ = ("params", "outcome", "mean", "sd", "low", "high", "level", "feasibility", "noise", "blunders", "is_extrapolation", "means")
    class MeansEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    SD_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    FEASIBILITY_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    BLUNDERS_FIELD_NUMBER: _ClassVar[int]
    IS_EXTRAPOLATION_FIELD_NUMBER: _ClassVar[int]
    MEANS_FIELD_NUMBER: _ClassVar[int]
    params: _containers.RepeatedCompositeFieldContainer[Param]
    outcome: str
    mean: float
    sd: float
    low: float
    high: float
    level: float
    feasibility: float
    noise: float
    blunders: _containers.RepeatedScalarFieldContainer[int]
    is_extrapolation: bool
    means: _containers.ScalarMap[str, float]
    def __init__(self, params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., outcome: _Optional[str] = ..., mean: _Optional[float] = ..., sd: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., level: _Optional[float] = ..., feasibility: _Optional[float] = ..., noise: _Optional[float] = ..., blunders: _Optional[_Iterable[int]] = ..., is_extrapolation: _Optional[bool] = ..., means: _Optional[_Mapping[str, float]] = ...) -> None: ...

class SampleOptimaRequest(_message.Message):
    __slots__ = ("study", "study_uid", "outcome", "fixed", "count", "seed")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    FIXED_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    outcome: str
    fixed: _containers.RepeatedCompositeFieldContainer[Param]
    count: int
    seed: int
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., outcome: _Optional[str] = ..., fixed: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., count: _Optional[int] = ..., seed: _Optional[int] = ...) -> None: ...

class Optima(_message.Message):
    __slots__ = ("optima",)
    class Optimum(_message.Message):
        __slots__ = ("params", "value")
        PARAMS_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        params: _containers.RepeatedCompositeFieldContainer[Param]
        value: float
        def __init__(self, params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., value: _Optional[float] = ...) -> None: ...
    OPTIMA_FIELD_NUMBER: _ClassVar[int]
    optima: _containers.RepeatedCompositeFieldContainer[Optima.Optimum]
    def __init__(self, optima: _Optional[_Iterable[_Union[Optima.Optimum, _Mapping]]] = ...) -> None: ...

class ChanceToBeatRequest(_message.Message):
    __slots__ = ("study", "study_uid", "outcome", "fixed", "value")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    FIXED_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    outcome: str
    fixed: _containers.RepeatedCompositeFieldContainer[Param]
    value: float
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., outcome: _Optional[str] = ..., fixed: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., value: _Optional[float] = ...) -> None: ...

class Chance(_message.Message):
    __slots__ = ("probability",)
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    probability: float
    def __init__(self, probability: _Optional[float] = ...) -> None: ...

class Importances(_message.Message):
    __slots__ = ("names", "shares")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    shares: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, names: _Optional[_Iterable[str]] = ..., shares: _Optional[_Iterable[float]] = ...) -> None: ...

class RelatedWeights(_message.Message):
    __slots__ = ("names", "weights")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    weights: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, names: _Optional[_Iterable[str]] = ..., weights: _Optional[_Iterable[float]] = ...) -> None: ...

class CheckModelRequest(_message.Message):
    __slots__ = ("study", "study_uid", "outcome", "level")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    outcome: str
    level: float
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., outcome: _Optional[str] = ..., level: _Optional[float] = ...) -> None: ...

class ModelCheck(_message.Message):
    __slots__ = ("trust", "verdict", "explained", "coverage", "level", "noise", "trials")
    class LeftOut(_message.Message):
        __slots__ = ("id", "observed", "predicted", "low", "high")
        ID_FIELD_NUMBER: _ClassVar[int]
        OBSERVED_FIELD_NUMBER: _ClassVar[int]
        PREDICTED_FIELD_NUMBER: _ClassVar[int]
        LOW_FIELD_NUMBER: _ClassVar[int]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        id: int
        observed: float
        predicted: float
        low: float
        high: float
        def __init__(self, id: _Optional[int] = ..., observed: _Optional[float] = ..., predicted: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...
    TRUST_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    EXPLAINED_FIELD_NUMBER: _ClassVar[int]
    COVERAGE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    trust: str
    verdict: str
    explained: float
    coverage: float
    level: float
    noise: float
    trials: _containers.RepeatedCompositeFieldContainer[ModelCheck.LeftOut]
    def __init__(self, trust: _Optional[str] = ..., verdict: _Optional[str] = ..., explained: _Optional[float] = ..., coverage: _Optional[float] = ..., level: _Optional[float] = ..., noise: _Optional[float] = ..., trials: _Optional[_Iterable[_Union[ModelCheck.LeftOut, _Mapping]]] = ...) -> None: ...

class AdviseRequest(_message.Message):
    __slots__ = ("study", "study_uid", "gain")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_UID_FIELD_NUMBER: _ClassVar[int]
    GAIN_FIELD_NUMBER: _ClassVar[int]
    study: str
    study_uid: str
    gain: float
    def __init__(self, study: _Optional[str] = ..., study_uid: _Optional[str] = ..., gain: _Optional[float] = ...) -> None: ...

class Advice(_message.Message):
    __slots__ = ("stop", "text", "gain", "chance")
    STOP_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    GAIN_FIELD_NUMBER: _ClassVar[int]
    CHANCE_FIELD_NUMBER: _ClassVar[int]
    stop: bool
    text: str
    gain: float
    chance: float
    def __init__(self, stop: _Optional[bool] = ..., text: _Optional[str] = ..., gain: _Optional[float] = ..., chance: _Optional[float] = ...) -> None: ...
