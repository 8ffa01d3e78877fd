"""Results of completed trials, stored in the active checkpoint."""

import pickle

from joblib.hashing import NumpyHasher

from xorcube.analysis.sensitivity.result import StudyRow
from xorcube.analysis.sensitivity.trials import Trial, TrialRunner
from xorcube.storage.checkpoints import compute_fingerprint, get_active_checkpoint
from xorcube.utils.version import __version__

# A pickle-based hash includes each class's module. These paths are part of the checkpoint format,
# and must not follow a class when it moves.
_HASHED_MODULE_PATHS = {
    "Augment": "images.augment",
    "CNNClassifier": "nets.cnn_classifier",
    "CNNRegressor": "nets.cnn_regressor",
    "Conv": "nets.layers",
    "CubeClassifier": "models.classifier",
    "CubeRegressor": "models.regressor",
    "ESNClassifier": "models.streams.classifier",
    "ESNRegressor": "models.streams.regressor",
    "FaceCodec": "models.compression.codec",
    "GainControl": "analysis.arms",
    "ImagePacker": "images.packer",
    "ImageUnpacker": "images.unpacker",
    "LCNRegressor": "nets.lcn",
    "LabelNoise": "analysis.corruption",
    "Pool": "nets.layers",
    "ReservoirEncoder": "reservoir.encoder",
    "RidgeReadout": "nets.ridge",
    "StreamReservoir": "reservoir.stream_reservoir",
    "TablePacker": "models.tables",
}
# Parameters that the checkpoint format predates. They are hashed only if they are not None.
_ADDED_PARAMETERS = {
    "CubeClassifier": {"table"},
    "CubeRegressor": {"table"},
    "ESNClassifier": {"device"},
    "ESNRegressor": {"device"},
    "RidgeReadout": {"device"},
    "StreamReservoir": {"device"},
}


class TrialCache:
    """Trial results, keyed by a fingerprint of all their inputs. A no-op without a checkpoint."""

    def __init__(self, runner: TrialRunner) -> None:
        self._checkpoint = get_active_checkpoint()
        self._arms = runner.arms
        self._study_fingerprint = None
        if self._checkpoint is not None:
            self._study_fingerprint = compute_fingerprint(
                __version__,
                *runner.data.list_arrays(),
                _StableHasher().hash(runner.corruptions),
                runner.noise_levels,
            )

    def get_rows(self, trial: Trial) -> list[StudyRow]:
        """Return the stored rows of `trial`, or an empty list."""
        if self._checkpoint is None:
            return []
        return list(self._checkpoint.trial_records.get(self._compute_key(trial), []))

    def store_rows(self, trial: Trial, rows: list[StudyRow]) -> None:
        """Write the rows of `trial` to the checkpoint file."""
        if self._checkpoint is not None:
            self._checkpoint.trial_records[self._compute_key(trial)] = rows
            self._checkpoint.write()

    def _compute_key(self, trial: Trial) -> str:
        arm_hash = _StableHasher().hash(self._arms[trial.arm])
        return compute_fingerprint(self._study_fingerprint, *trial, arm_hash)


class _StableHasher(NumpyHasher):
    """`joblib.hash`, unaffected by moving xorcube's classes or adding parameters to them."""

    def save(self, obj: object) -> None:
        if (
            isinstance(obj, type)
            and _is_xorcube_class(obj)
            and obj.__name__ in _HASHED_MODULE_PATHS
            and id(obj) not in self.memo
        ):
            module_path = _HASHED_MODULE_PATHS[obj.__name__]
            self.write(pickle.GLOBAL + f"xorcube.{module_path}\n{obj.__name__}\n".encode())
            self.memoize(obj)
        else:
            super().save(obj)

    def save_reduce(
        self, func: object, args: object, state: object = None, *extra: object, obj: object = None
    ) -> None:
        added_names = _ADDED_PARAMETERS.get(type(obj).__name__)
        if added_names and _is_xorcube_class(type(obj)) and isinstance(state, dict):
            state = {
                name: value
                for name, value in state.items()
                if name not in added_names or value is not None
            }
        super().save_reduce(func, args, state, *extra, obj=obj)


def _is_xorcube_class(cls: type) -> bool:
    return cls.__module__.startswith("xorcube.")
