"""`sensitivity_study`, which validates its parameters and schedules the trials."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product, starmap

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier

from xorcube.analysis.sensitivity.arms import make_published_arms, make_robust_arm
from xorcube.analysis.sensitivity.cache import TrialCache
from xorcube.analysis.sensitivity.corruption import Corruption, check_corruptions
from xorcube.analysis.sensitivity.data import StudyData
from xorcube.analysis.sensitivity.result import TRAINING_SETS, StudyResult, StudyRow
from xorcube.analysis.sensitivity.trials import Trial, TrialRunner
from xorcube.backends.selection import get_backend
from xorcube.base.estimator import make_rng
from xorcube.base.meta_estimator import clone_sub_estimator
from xorcube.storage.checkpoints import checkpoint
from xorcube.utils.display import format_on_one_line
from xorcube.utils.parameters import check_choice, check_integer, check_n_jobs, check_real
from xorcube.utils.progress import open_progress_bar

NOISE_LEVELS = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)


def sensitivity_study(
    X: ArrayLike,
    y: ArrayLike,
    *,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    arms: Mapping[str, BaseEstimator] | None = None,
    recipe: str = "published",
    corrupt: Corruption | Sequence[Corruption] | None = None,
    noise: Sequence[float] = NOISE_LEVELS,
    seeds: int | Sequence[int] = 1,
    epochs: int | None = None,
    n_jobs: int | None = None,
    device: str | None = None,
    verbose: bool = False,
) -> StudyResult:
    """Fit classifiers on a clean and on a corrupted training set, and test them under noise.

    Each classifier, called an arm, receives images packed with the layout "rows_center", or
    standardized table columns. For a given seed, all arms get the same split, corruption and test
    noise.

    Inside `with xc.checkpoint(path)`, the results of completed arms are stored, and a second run
    reuses them. Inside `with xc.cluster(address)` or `joblib.parallel_config`, arms and seeds run
    in parallel.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_samples, height, width[, n_channels])
        A table or images.
    y : array-like of shape (n_samples,)
        Class labels.
    test : tuple of (X_test, y_test), default=None
        The test set. None draws a stratified 25% of the samples for each seed.
    arms : dict of str to classifier, default=None
        The scikit-learn classifiers to compare, by name. None means the built-in arms "bypass",
        "reservoir" and "gain_control".
    recipe : {"published", "robust"}, default="published"
        "robust" adds an arm of that name, which is trained with noise augmentation.
    corrupt : Augment, LabelNoise or a list of them, default=None
        Applied once per seed to produce the corrupted training set. None means the published
        corruption for images, and `Augment(field_noise=0.5)` for a table.
    noise : sequence of float, default=(0, 0.1, 0.25, 0.5, 0.75, 1)
        Standard deviations of the Gaussian noise that is added to the packed test samples.
    seeds : int or sequence of int, default=1
        The seeds, where an integer `n` means `range(n)`. They also seed every arm and corruption
        whose `random_state` is None.
    epochs : int, default=None
        Number of epochs for each built-in arm. None selects it from the training set's size.
    n_jobs : int, default=None
        Number of threads for xorcube estimators that do not set `n_jobs`. None uses all available
        cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        Device for xorcube estimators that do not set `device`. None means "cpu".
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Returns
    -------
    StudyResult
        The accuracy for each arm, training set, noise level and seed.

    See Also
    --------
    plot_study : Plot the result.

    Examples
    --------
    >>> import xorcube as xc
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.svm import SVC
    >>> X, y = load_wine(return_X_y=True)
    >>> result = xc.sensitivity_study(X, y, arms={"svm": SVC()}, corrupt=xc.LabelNoise(0.3))
    >>> sorted(result.rows[0])
    ['accuracy', 'arm', 'noise', 'seed', 'train_accuracy', 'training']
    """
    check_n_jobs(n_jobs)
    if device is not None:
        get_backend(device)  # raises before any arm is trained if the device is unavailable
    noise_levels = _sort_unique(
        "noise", (check_real("noise", level) for level in np.ravel(noise).tolist())
    )
    if not isinstance(seeds, Sequence | np.ndarray):
        seeds = range(check_integer("seeds", seeds, 1))
    seeds = _sort_unique("seeds", (check_integer("Each of seeds", seed, 0) for seed in seeds))
    data = StudyData(X, y, test)
    corruptions = check_corruptions(corrupt, data.X)
    n_train, n_test = (len(labels) for _, labels in data.split_train_test(np.random.default_rng(0)))
    arms = _resolve_arms(arms, recipe, epochs, (n_train, *data.X.shape[1:]))

    runner = TrialRunner(data, arms, corruptions, noise_levels, n_jobs, device)
    rows = _run_trials(runner, seeds, verbose)
    settings: dict[str, object] = {
        "n_train": n_train,
        "n_test": n_test,
        "corrupt": [format_on_one_line(corruption) for corruption in corruptions],
        "arms": {name: format_on_one_line(arm) for name, arm in arms.items()},
    }
    return StudyResult(rows, settings)


def _run_trials(runner: TrialRunner, seeds: Sequence[int], verbose: bool) -> list[StudyRow]:
    cache = TrialCache(runner)
    trials = starmap(Trial, product(seeds, TRAINING_SETS, runner.arms))
    rows_by_trial = {trial: cache.get_rows(trial) for trial in trials}
    pending_trials = [trial for trial, rows in rows_by_trial.items() if not rows]
    n_completed = len(rows_by_trial) - len(pending_trials)
    # Only complete trials are checkpointed, so that a study with other arms or seeds can reuse
    # the same file.
    with checkpoint(None), open_progress_bar(len(rows_by_trial), verbose) as update_progress:
        update_progress(n_completed, "training")
        parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1)
        for trial, rows in parallel(map(joblib.delayed(runner.run_trial), pending_trials)):
            rows_by_trial[trial] = rows
            cache.store_rows(trial, rows)
            n_completed += 1
            status = f"finished seed {trial.seed}, {trial.training} training set, {trial.arm}"
            update_progress(n_completed, status)
    return [row for rows in rows_by_trial.values() for row in rows]


def _resolve_arms(
    arms: object, recipe: str, epochs: int | None, train_shape: tuple[int, ...]
) -> dict[str, BaseEstimator]:
    check_choice("recipe", recipe, ("published", "robust"))
    if epochs is not None:
        epochs = check_integer("epochs", epochs, 1)
        if arms is not None and recipe != "robust":
            raise ValueError(
                f"epochs={epochs} applies only to the built-in arms. Set it on the estimators in "
                "arms instead."
            )
    resolved = make_published_arms(train_shape, epochs) if arms is None else _check_arms(arms)
    if recipe == "robust":
        if "robust" in resolved:
            raise ValueError("arms must not contain the name 'robust' if recipe='robust'.")
        resolved["robust"] = make_robust_arm(train_shape, epochs)
    return resolved


def _check_arms(arms: object) -> dict[str, BaseEstimator]:
    if not (isinstance(arms, Mapping) and arms):
        raise ValueError(f"arms must be a non-empty dict such as {{'svm': SVC()}}, not {arms!r}.")
    for name, arm in arms.items():
        if not _is_classifier_instance(arm):
            raise ValueError(f"arms[{name!r}] must be a scikit-learn classifier, not {arm!r}.")
    return {str(name): arm for name, arm in arms.items()}


def _is_classifier_instance(arm: object) -> bool:
    if isinstance(arm, type) or not hasattr(arm, "__sklearn_tags__"):
        return False
    # `RidgeReadout` is a classifier only once its `task` is set.
    return is_classifier(clone_sub_estimator(arm, make_rng(0), task="classification"))


def _sort_unique[T: (int, float)](name: str, values: Iterable[T]) -> list[T]:
    unique_values = sorted(set(values))
    if not unique_values:
        raise ValueError(f"{name} must not be empty.")
    return unique_values
