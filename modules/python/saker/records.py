"""What an engine tells of itself, as plain data."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Port:
    """A declared input or output. A size of -1 is open."""

    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class PlanStep:
    op: str
    device: str
    precision: str
    layers: list[str]  # of the model that it stands for, the main one first
    fallback_reason: str  # why it runs on the CPU in a plan for the GPU
    wide_reason: str  # why it is float32 in an FP16 plan


@dataclass(frozen=True)
class Plan:
    """What the compiler has made of a model, for one set of input shapes and outputs."""

    device: str
    precision: str
    host_arena_bytes: int
    gpu_arena_bytes: int
    graphviz: str = field(repr=False)
    steps: list[PlanStep]


@dataclass(frozen=True)
class ProfileRow:
    """The time of a step, or of the transfer of inputs or outputs."""

    op: str
    kernel: str
    device: str
    layers: list[str]
    start_ms: float
    milliseconds: float
    floor_ms: float  # what its operations and bytes allow on its device; 0 where that is unknown
    operations: float
    bytes: float
    is_transfer: bool
    overlapped: bool  # it runs beside other steps
    wide_reason: str


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    bytes_per_second: float  # 0 if unknown
    operations_per_second: float  # of matrix multiplications in the precision; 0 if unknown
    gpu_bytes_in_use: int  # by all engines with this GPU and cache folder


@dataclass(frozen=True)
class CacheStats:
    plans_built: int
    hits: int
    plans_held: int
    weight_bytes: int
    working_bytes: int
    allocations: int  # steady runs add none


@dataclass(frozen=True)
class LayerError:
    layer: str
    error: float  # with this layer alone in 8 bits
    share: float  # of the sum of all layers' squared errors
    int8: bool  # false if it stays in float for the budget


@dataclass(frozen=True)
class CalibrationReport:
    """All but `samples` is filled in only if layers were measured."""

    samples: int
    samples_set_aside: int
    error_without_budget: float
    error: float
    layers: list[LayerError]  # the most harmful first
