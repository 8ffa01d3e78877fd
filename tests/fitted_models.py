"""A small fitted model or live stream of each type, and a function that computes its outputs."""

import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from command_line import run_cli
from hcnw_files import LAYERS as HCNW_LAYERS
from hcnw_files import write_hcnw

import xorcube as xc
from xorcube.io.archives import Archive, read_archive_input
from xorcube.io.options import ReadOptions
from xorcube.networks.checkpointing import NetworkCheckpointer
from xorcube.storage.checkpoints import Checkpoint

# These are not random, so that the inputs of the stored files never change.
STEPS = np.arange(160)
TABLE = np.sin(np.outer(STEPS[:120] + 1.0, [0.3, 0.71, 1.3, 2.9, 0.11]) ** 1.1)
FRAME = pd.DataFrame(TABLE, columns=list("abcdé"))
LABELS = np.array(["NA", "007", "=1+1"])[(TABLE[:, 0] > 0).astype(int) + (TABLE[:, 1] > 0.5)]
VALUES = TABLE[:, 0] * TABLE[:, 1] + TABLE[:, 2]
IMAGES = np.sin(np.arange(120 * 4 * 5 * 2).reshape(120, 4, 5, 2) ** 1.2)
WAVE = 5 + np.sin(STEPS / 4) + np.cos(STEPS / 7) + STEPS / 100
DRIVE = np.sin(STEPS**1.3)
MIXED = FRAME.assign(b=FRAME.b.where(FRAME.b < 0.9), kind=np.where(FRAME.c > 0, "NA", "é"))
WAVES = np.sin(np.outer(0.2 + 0.1 * (STEPS[:20] % 2), STEPS[:30]) + STEPS[:20, None])
FIELDS = np.sin(np.outer(0.3 + np.abs(TABLE[:, 0]), STEPS[:8]) + 3 * TABLE[:, 1:2])
ACTIONS = np.array(["left", "right"])[STEPS[:119] % 3 // 2]
DATES = pd.date_range("2021-03-01", periods=len(STEPS), freq="D")
DATED_TABLE = MIXED.assign(day=DATES[:120].strftime("%Y-%m-%d").where(STEPS[:120] != 5))
DATED_SERIES = pd.DataFrame({"date": DATES, "sales": WAVE, "stock": WAVE[::-1], "price": DRIVE})

NET = {"epochs": 2, "random_state": 0}
LAYERS = [xc.Conv(3, normalize=True), xc.Pool("mean"), xc.Conv(2, "tanh", self_tap=False)]


def make_reservoir(seed=None):
    return xc.StreamReservoir(3, history_depth=2, random_state=seed)


def fit_esn(**parameters):
    return xc.ESNRegressor(reservoir=make_reservoir(), random_state=0, **parameters).fit(
        DRIVE, WAVE
    )


def fit_forecaster(**inputs):
    model = xc.ESNForecaster(reservoir=make_reservoir(), horizon=3, log=True, random_state=0)
    return model.fit(WAVE, **inputs)


def drive_stream(stream, *signals):
    stream.run(*(signal[:70] for signal in signals))
    return stream


def make_predict_call(X):
    return lambda model: [model.predict(X), getattr(model, "predict_proba", len)(X)]


def make_transform_call(X):
    return lambda model: [model.transform(X)]


def run_codec(codec):
    codes = codec.transform(FIELDS[:4])
    return [codes, codec.inverse_transform(codes), codec.inverse_transform(codes[:, :2])]


def fit_world_model(**parameters):
    model = xc.WorldModel(k=2, random_state=0, **parameters)
    return model.fit(FIELDS, actions=ACTIONS)


def run_rollout(model):
    return [model.rollout(model.encode(FIELDS[:1])[0], ACTIONS[:3])]


def fit_codec_with_networks():
    """Fit a small codec that has a residual network of each type, even a useless one."""
    with patch.multiple(
        "xorcube.models.codec.residuals",
        MAX_COMPONENT_COUNT=8,
        _MIN_MEMBER_WEIGHT=0,
        _LCN_STEP_COUNT=1,
    ):
        return xc.FaceCodec(k=2, random_state=0).fit(FIELDS)


def read_as_csv(frame, read):
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(path := Path(directory, "rows.csv"), index=False)
        return read(path)


def fit_table_model():
    table = xc.TableEncoder(target=["y"])
    model = xc.CubeClassifier(table=table, reservoir=xc.ReservoirEncoder(4), random_state=0)
    return model.fit(MIXED.assign(y=LABELS), LABELS.astype(object))


def fit_dated_table_model():
    table = xc.TableEncoder(keep=["day"])
    model = xc.CubeRegressor(table=table, reservoir=xc.ReservoirEncoder(4), random_state=0)
    return model.fit(DATED_TABLE, VALUES)


def import_hcnw_network(task):
    with tempfile.TemporaryDirectory() as directory:
        return xc.load(write_hcnw(Path(directory), HCNW_LAYERS, task=task)[0])


def fit_forecaster_with_cli():
    def save_and_load(path):
        model_path = path.with_suffix(".xcube")
        run_cli("forecast", path, "--horizon", 3, "--known", "price", "--save", model_path)
        return xc.load(model_path)

    history = DATED_SERIES[["sales", "stock"]][:-3]
    return read_as_csv(DATED_SERIES.assign(**history), save_and_load)


def transform_to_frame(model):
    frame = model.transform(FRAME[:4])
    return [frame, frame.columns]


@cache
def make_archive():
    X, metadata = read_as_csv(MIXED, lambda path: read_archive_input(path, ReadOptions()))
    codec = xc.FaceCodec(k=2, decoder="linear", random_state=0).fit(X)
    return Archive(codec, codec.transform(X), metadata)


@contextmanager
def interrupt_after(n_epochs):
    """Raise KeyboardInterrupt after that many epochs of any networks have been checkpointed."""
    save_state = NetworkCheckpointer.save_epoch
    epochs = count(1)

    def save_and_interrupt(checkpointer, trainer, state):
        save_state(checkpointer, trainer, state)
        if next(epochs) == n_epochs:
            raise KeyboardInterrupt

    with (
        patch.object(NetworkCheckpointer, "save_epoch", save_and_interrupt),
        patch.object(Checkpoint, "is_due", lambda _: True),
        suppress(KeyboardInterrupt),
    ):
        yield
        raise AssertionError("Training ended before the interruption.")


def fit_with_checkpoint(path):
    integers = np.round(8 * TABLE)  # whose bits do not depend on the CPU's sine
    with xc.checkpoint(path):
        net = xc.CNNClassifier(LAYERS, epochs=4, standardize=False, random_state=0)
        return net.fit(integers, LABELS)


def fit_until_interrupted(path):
    with interrupt_after(2):
        fit_with_checkpoint(path)


CASES = {
    "TablePacker": (
        lambda: xc.TablePacker(3, random_state=np.random.default_rng(1)).fit(TABLE),
        make_transform_call(TABLE[:4]),
    ),
    "TablePacker-set-output": (
        lambda: xc.TablePacker(3, random_state=0).set_output(transform="pandas").fit(FRAME),
        transform_to_frame,
    ),
    "TableEncoder": (
        lambda: xc.TableEncoder(keep=["day"]).fit(DATED_TABLE),
        make_transform_call(DATED_TABLE[:12]),
    ),
    "ImagePacker": (lambda: xc.ImagePacker().fit(IMAGES), make_transform_call(IMAGES[:2])),
    "Augment": (lambda: xc.Augment().fit(IMAGES), make_transform_call(IMAGES[:1])),
    "ReservoirEncoder": (
        lambda: xc.ReservoirEncoder(n_slices=2, random_state=0).fit(TABLE),
        make_transform_call(TABLE[:4]),
    ),
    "StreamReservoir": (lambda: make_reservoir(0).fit(DRIVE), make_transform_call(DRIVE[:5])),
    "RidgeReadout": (lambda: xc.RidgeReadout().fit(FRAME, LABELS), make_predict_call(FRAME[:4])),
    "CNNClassifier": (
        lambda: (
            xc.CNNClassifier(LAYERS, class_weight={"NA": 2}, **NET)
            .fit(TABLE, LABELS)
            .partial_fit(TABLE, LABELS)
        ),
        make_predict_call(TABLE[:4]),
    ),
    "CNNRegressor-partial-fit": (
        lambda: xc.CNNRegressor(LAYERS, **NET).fit(TABLE, VALUES).partial_fit(TABLE, 9 * VALUES),
        make_predict_call(TABLE[:4]),
    ),
    "CNNRegressor": (
        lambda: xc.CNNRegressor(LAYERS, refit_head=True, **NET).fit(TABLE, TABLE[:, :2]),
        make_predict_call(TABLE[:4]),
    ),
    "CNNClassifier-hcnw": (
        lambda: import_hcnw_network(0),
        make_predict_call(IMAGES[:4].reshape(4, 2, 20)),
    ),
    "CNNRegressor-hcnw": (
        lambda: import_hcnw_network(1),
        make_predict_call(IMAGES[:4].reshape(4, 2, 20)),
    ),
    "LCNRegressor": (
        lambda: xc.LCNRegressor(dim=3, depth=2, span=2, **NET).partial_fit(TABLE, VALUES),
        make_predict_call(TABLE[:4]),
    ),
    "CubeClassifier": (
        lambda: xc.CubeClassifier(
            readout=xc.CNNClassifier(LAYERS, **NET), augment=xc.Augment(shift=1), random_state=0
        ).fit(IMAGES, LABELS == "NA"),
        make_predict_call(IMAGES[:4]),
    ),
    "CubeClassifier-table": (fit_table_model, make_predict_call(MIXED[:12])),
    "CubeRegressor": (
        lambda: xc.CubeRegressor(reservoir=xc.ReservoirEncoder(4), random_state=0).fit(
            FRAME, VALUES
        ),
        make_predict_call(FRAME[:4]),
    ),
    "CubeRegressor-dates": (fit_dated_table_model, make_predict_call(DATED_TABLE[:12])),
    "ESNRegressor": (lambda: fit_esn(feedback=True), make_predict_call(DRIVE[:50])),
    "ESNClassifier": (
        lambda: xc.ESNClassifier(reservoir=make_reservoir(), random_state=0).fit(
            WAVES, STEPS[:20] % 2
        ),
        make_predict_call(WAVES[:4]),
    ),
    "ESNForecaster": (
        lambda: fit_forecaster(inputs=DRIVE),
        lambda model: [
            model.forecast(4, inputs=DRIVE[:4]),
            *model.forecast_interval(4, inputs=DRIVE[:4]),
        ],
    ),
    "ESNForecaster-cli": (
        fit_forecaster_with_cli,
        lambda model: [
            model.forecast(3, inputs=DATED_SERIES[["price"]][-3:]),
            *model.forecast_interval(3, inputs=DATED_SERIES[["price"]][-3:]),
            model.step_hours_,
            model.feature_names_in_,
        ],
    ),
    "FaceCodec": (fit_codec_with_networks, run_codec),
    "FaceCodec-lcn": (
        lambda: xc.FaceCodec(
            k=2, decoder=xc.LCNRegressor(dim=3, depth=2, **NET), random_state=0
        ).fit(FIELDS),
        run_codec,
    ),
    "WorldModel": (lambda: fit_world_model(predictor="linear", decoder="linear"), run_rollout),
    "WorldModel-lcn": (
        lambda: fit_world_model(predictor=xc.LCNRegressor(dim=3, depth=2, **NET), decoder="linear"),
        run_rollout,
    ),
    "Stream": (
        lambda: drive_stream(make_reservoir(0).fit(DRIVE).stream(), DRIVE),
        lambda stream: [stream.step(0.5), stream.run(DRIVE[70:74])],
    ),
    "RegressorStream": (
        lambda: drive_stream(fit_esn().stream(learn=True, forgetting=0.01), DRIVE, WAVE),
        lambda stream: [stream.run(DRIVE[70:80], WAVE[70:80]), stream.step(0.5), stream.n_steps],
    ),
    "RegressorStream-cnn": (
        lambda: drive_stream(
            fit_esn(readout=xc.CNNRegressor([xc.Conv(2)], batch_size=16, **NET)).stream(learn=True),
            DRIVE,
            WAVE,
        ),
        lambda stream: [stream.run(DRIVE[70:78], WAVE[70:78]), stream.step(0.5)],
    ),
    "ForecastStream": (
        lambda: drive_stream(fit_forecaster().stream(), WAVE),
        lambda stream: [stream.step(6.0), stream.forecast(3)],
    ),
}


@cache
def get_fitted_model(name):
    return CASES[name][0]()


def compute_outputs(name, model):
    """Return the outputs of a case. A stream is copied, so that the cached one does not advance."""
    model = model.copy() if hasattr(model, "step") else model
    arrays = map(np.asarray, CASES[name][1](model))
    return [array.astype(str) if array.dtype == object else array for array in arrays]
