"""The protocols that each back end implements.

A model's state is plain data from `xorcube.core`. An executor is a cache of that data, packed for
the CPU or uploaded to a device. A back end builds it once, and keeps it while the data is alive.
"""

from collections.abc import Callable, Iterable
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from xorcube.core.architecture import Architecture
from xorcube.core.episodes import EpisodeParameters
from xorcube.core.images import GaussianNoise, ImageAugmentation, ImagePacking
from xorcube.core.moments import Moments
from xorcube.core.network import Network, OptimizerConfig, OptimizerState, TrainingChunk
from xorcube.core.scaling import ColumnScaler
from xorcube.core.streams import FusedReadout, RLSState, StateBuffer, StreamParameters
from xorcube.utils.typing import Array, Doubles, Floats, Ints

# A back end's own array type.
type DeviceArray = Any
# Features from `Backend.arrays` or NumPy, and NumPy arrays of targets, and sample weights or None.
type MomentBatch = tuple[DeviceArray, Array, Array | None]


class EpisodeExecutor(Protocol):
    def run_episodes(self, fields: DeviceArray, n_jobs: int | None) -> DeviceArray:
        """Map fields (n, up to 2**dim) to the newest slices, (n, n_slices * 2**dim)."""


class NetworkExecutor(Protocol):
    """Fields have the shape (n, channels, up to 2**dim)."""

    def compute_scores(self, fields: DeviceArray, n_jobs: int | None) -> DeviceArray:
        """Return the outputs, (n, n_outputs)."""

    def compute_features(self, fields: DeviceArray, n_jobs: int | None) -> DeviceArray:
        """Return the input of a CNN's head, (n, n_features)."""


class Trainer(Protocol):
    """Trains its own copy of a network. What the `get_` methods return never changes."""

    @property
    def executor(self) -> NetworkExecutor:
        """Evaluates the current weights. It is valid until the next `train_chunk`."""

    def train_chunk(self, chunk: TrainingChunk, learning_rates: Floats) -> float:
        """Take one step for each batch, and return the sum of the weighted losses."""

    def get_network(self) -> Network: ...

    def get_optimizer_state(self) -> OptimizerState: ...


class StreamExecutor(Protocol):
    """Runs the rows of a `segments` table, which read and write slots of `buffer`.

    `inputs`, `outputs` and the results are NumPy arrays with a row for each step. With `n_jobs=1`
    the segments run in order, so one may start from the final state of another.
    """

    def compute_states(
        self,
        buffer: StateBuffer,
        segments: Ints,
        inputs: Doubles,
        outputs: Doubles | None,
        n_jobs: int | None,
    ) -> Floats:
        """Return the features after each step, with `outputs` fed back."""

    def compute_summaries(
        self, offsets: Ints, inputs: Doubles, warmup: int, n_jobs: int | None
    ) -> Floats:
        """Return (n_sequences, SUMMARY_COUNT * n_features), over the steps after `warmup`."""

    def compute_predictions(
        self,
        readout: FusedReadout,
        buffer: StateBuffer,
        segments: Ints,
        inputs: Doubles,
        outputs: Doubles | None,
        n_jobs: int | None,
        rls_state: RLSState | None = None,
    ) -> Doubles:
        """Return predictions, which are fed back unless `outputs` are given.

        With `rls_state`, the readout's weights and target range learn from `outputs`, in place.
        """

    def bind_state_step(self, buffer: StateBuffer) -> Callable[[Doubles], Floats]:
        """Return a function that does `compute_states` for one step of slot 1."""

    def bind_prediction_step(
        self, readout: FusedReadout, buffer: StateBuffer, rls_state: RLSState | None
    ) -> Callable[[Doubles, Doubles | None], Doubles]:
        """Return a function that does `compute_predictions` for one step of slot 1."""


class ArrayOperations(Protocol):
    """Stores and preprocesses samples where the executors and the trainer read them.

    A row source is a device array, or a `LazyArray` that returns one if it is indexed by rows.
    """

    def upload_samples(self, X: Array | DeviceArray) -> DeviceArray:
        """Return `X` on the device, with its precision preserved."""

    def download_samples(self, X: Array | DeviceArray) -> Array: ...

    def convert_result(self, result: DeviceArray, backend: "Backend") -> DeviceArray:
        """Convert the result of one of `backend`'s executors to this array type."""

    def cache_rows(self, X: Array) -> DeviceArray:
        """Return `X` as a row source, which stays on the device if it fits."""

    def map_rows(self, function: Callable[[DeviceArray], DeviceArray], X: Array) -> DeviceArray:
        """Return `function(X)` as a row source. `function` uploads the rows that it is given."""

    def view_on_host(self, X: DeviceArray) -> Array:
        """Wrap a row source for NumPy code. `map_rows` and `take_rows` read it with no transfer."""

    def take_rows(self, X: Array, indices: Ints) -> DeviceArray:
        """Return `X[indices]` on the device."""

    def apply_in_batches(
        self,
        function: Callable[[DeviceArray], DeviceArray],
        X: DeviceArray,
        row_size: int,
        values_per_batch: int,
    ) -> DeviceArray:
        """Compute `function(X)` in batches. `row_size` is the values that it needs per row."""

    def scale_columns(self, X: DeviceArray, scaler: ColumnScaler | None) -> DeviceArray:
        """Return `scaler(X)`, or without a scaler `X`, in contiguous float32."""

    def take_columns(self, X: DeviceArray, columns: Ints) -> DeviceArray: ...

    def concatenate_channels(self, X: DeviceArray) -> DeviceArray:
        """Flatten (n, channels, width), with each channel padded to a power of two."""

    def pack_images(
        self, images: DeviceArray, packing: ImagePacking, n_jobs: int | None
    ) -> DeviceArray:
        """Map (n, height, width, channels) to float32 (n, channels, *packing.addresses.shape)."""

    def augment_images(
        self,
        images: DeviceArray,
        draws: Iterable[tuple[slice, ImageAugmentation]],
        n_jobs: int | None,
    ) -> DeviceArray:
        """Augment (n, height, width, channels), with one draw for each consecutive batch."""

    def add_noise(
        self, X: DeviceArray, draws: Iterable[tuple[slice, GaussianNoise]]
    ) -> DeviceArray:
        """Add one draw to each consecutive batch. It may overwrite `X`."""

    def multiply_rows(self, X: DeviceArray, coef: Doubles) -> Doubles:
        """Return `X @ coef.T`, computed in float64, as a NumPy array."""


class Backend(Protocol):
    @property
    def arrays(self) -> ArrayOperations: ...

    def get_episode_executor(self, parameters: EpisodeParameters) -> EpisodeExecutor: ...

    def get_stream_executor(self, parameters: StreamParameters) -> StreamExecutor: ...

    def get_network_executor(self, network: Network) -> NetworkExecutor: ...

    def check_training_memory(
        self, architecture: Architecture, batch_size: int, n_jobs: int | None
    ) -> None:
        """Raise TooLargeError if training would not fit in memory."""

    def create_trainer(
        self,
        network: Network,
        config: OptimizerConfig,
        state: OptimizerState | None,
        batch_size: int,
        n_jobs: int | None,
    ) -> Trainer: ...

    def accumulate_moments(self, batches: Iterable[MomentBatch], n_jobs: int | None) -> Moments:
        """Return the moments of one or more batches: all with weights, or all without."""

    def get_array_byte_limit(self) -> int:
        """Return the size that one array may have on the device."""

    def to_device(self, array: Array | DeviceArray) -> DeviceArray:
        """Convert a NumPy array, or one from `arrays`, to float32 for the executors."""

    def to_numpy(self, array: DeviceArray) -> Array: ...


class ExecutorCache[Data, Executor]:
    """Holds one executor for each live data object. An executor must not refer to that object."""

    def __init__(self, create_executor: Callable[[Data], Executor]) -> None:
        self._create_executor = create_executor
        self._executors = WeakKeyDictionary[Data, Executor]()

    def get_executor(self, data: Data) -> Executor:
        executor = self._executors.get(data)
        if executor is None:
            executor = self._executors[data] = self._create_executor(data)
        return executor

    def set_executor(self, data: Data, executor: Executor) -> None:
        self._executors[data] = executor
