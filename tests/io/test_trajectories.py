import numpy as np
import pandas as pd
import pytest
from spin_runs import make_independent_spins

from xorcube.io.trajectories import read_trajectory
from xorcube.utils.data_log import collect_messages

SPINS = make_independent_spins(40, 5, 0.3)
FRAME = pd.DataFrame(SPINS).add_prefix("m")
NAMES = np.resize(["NA", "007", "=1+1", "spin up"], 40)
STATES = ["".join(map(str, row)) for row in (SPINS > 0) * 1]


@pytest.fixture
def read_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read_text(text, *arguments, **options):
        (path := tmp_path / "run.csv").write_text(text, encoding="utf-8")
        return read_trajectory(path, *arguments, **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(),
        FRAME.to_csv(header=False, index=False, sep=" "),
        pd.DataFrame(SPINS).to_csv(index=False),
        "\ufeffRun 7\n\n" + (FRAME * 1.0).to_csv(sep=";", decimal=",", index=False),
        (FRAME > 0).to_csv(index=False).upper(),
        FRAME.assign(Sweep=range(0, 400, 10), energy=SPINS.sum(axis=1) / 3).to_csv(index=False),
        FRAME.assign(accepted=[0, 1] * 20).to_csv(index=False),
        FRAME.assign(shot=range(40), seed=1, T=np.arange(50, 10, -1), size=10).to_csv(index=False),
        "# " + FRAME.to_csv(sep=" ", index=False),
        "\n".join(STATES),
        pd.DataFrame({"state": STATES, "energy": 0.5}).to_csv(),
    ],
)
def test_spins_invariant_to_format(read_text, text):
    np.testing.assert_array_equal(read_text(text).output > 0, SPINS > 0)


@pytest.mark.parametrize("n_pbits", [1, 2])
@pytest.mark.parametrize("index", [False, True])
def test_short_numeric_header_is_not_data(read_text, n_pbits, index):
    text = pd.DataFrame(SPINS[:, :n_pbits]).to_csv(index=index)
    np.testing.assert_array_equal(read_text(text).output, SPINS[:, :n_pbits])


def test_real_values_exclude_only_counter(read_text):
    states = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4))).add_prefix("x")
    with collect_messages() as messages:
        recording = read_text(states.assign(dead=0.0, step=np.arange(40) * 5).to_csv(index=False))
    np.testing.assert_array_equal(recording.output, states.assign(dead=0.0))
    assert messages[-1].endswith("Left out: step.")


def test_labels_preserve_text(read_text):
    recording = read_text(FRAME.assign(Phase=NAMES).to_csv(), "phase")
    assert recording.labels.tolist() == NAMES.tolist()


def test_label_column_is_not_state(read_text):
    recording = read_text(FRAME.assign(target=SPINS[:, 0], side=-SPINS[:, 1]).to_csv(), "side")
    np.testing.assert_array_equal(recording.output, SPINS)
    assert recording.labels.tolist() == (-SPINS[:, 1]).tolist()


@pytest.mark.parametrize(
    "text",
    ["\n".join(NAMES), pd.Series(NAMES).to_csv(), pd.Series(NAMES, name="x").to_csv(index=False)],
)
def test_labels_from_file(read_text, tmp_path, text):
    (tmp_path / "labels.txt").write_text(text)
    assert read_text(FRAME.to_csv(), "labels.txt").labels.tolist() == NAMES.tolist()


@pytest.mark.parametrize(("name", "option"), [("Shot", None), ("seed", "seed")])
def test_interleaved_chains_are_split(read_text, name, option):
    recording = read_text(FRAME.assign(**{name: [1, -1] * 20}, kind=NAMES).to_csv(), "kind", option)
    np.testing.assert_array_equal(recording.output, [SPINS[::2], SPINS[1::2]])
    assert recording.labels.tolist() == [*NAMES[::2], *NAMES[1::2]]


def test_numpy_file_labels(tmp_path):
    np.savez(tmp_path / "a.npz", m=SPINS, Tokens=NAMES)
    np.savez(tmp_path / "b.npz", output=SPINS, energy=np.ones(40))
    np.save(tmp_path / "labels.npy", NAMES)
    for name, labels in ("a.npz", "tokens"), ("b.npz", str(tmp_path / "labels.npy")):
        recording = read_trajectory(tmp_path / name, labels)
        np.testing.assert_array_equal(recording.output, SPINS)
        np.testing.assert_array_equal(recording.labels, NAMES)


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        (FRAME.mask(np.eye(40, 5, -9, bool)).to_csv(), None, "Line 11 .* nothing for m0"),
        (FRAME.assign(kind=["a"] * 39 + [""]).to_csv(), "kind", "Line 41 .* not a label"),
        (FRAME.to_csv(), "kind", "no column named kind, and there is no such file"),
        ("\n".join([*STATES, "101"]), None, "Line 41 .* not 5 bits"),
        ("state,count\n01,900\n10,5\n11,1", None, "looks like a histogram"),
        (FRAME.assign(step=[*range(20)] * 2).to_csv(), None, "line 22 .* step decreases"),
    ],
)
def test_invalid_trajectory_raises(read_text, text, labels, message):
    with pytest.raises(ValueError, match=message):
        read_text(text, labels)
