"""The score that `xorcube fit` reports holds for new rows."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from command_line import run_cli, run_cli_json

from xorcube.analysis.holdout import select_holdout
from xorcube.analysis.workflows import fit
from xorcube.io.options import ReadOptions
from xorcube.io.training_data import read_training_data
from xorcube.preprocessing.parsing.names import hash_level

DAYS = pd.date_range("2023-01-01", periods=300)
WALKS = pd.DataFrame(
    np.random.default_rng(0).normal(size=(len(DAYS), 5)).cumsum(axis=0), columns=list("abcdy")
)


def fit_table(table, *options):
    table.to_csv("data.csv", index=False)
    return run_cli_json("fit", "data.csv", "-t", "y", "-o", "model", *options)


def hold_out_table(table):
    table.to_csv("data.csv", index=False)
    data = read_training_data(Path("data.csv"), ReadOptions(target="y"))
    return select_holdout(data, 0.2, "auto", seed=0)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_stay_on_one_side(jitter):
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(200, 5)), (3, 1)) + jitter * rng.normal(size=(600, 5))
    report = fit_table(
        pd.DataFrame(X).add_prefix("x").assign(y=np.tile(rng.integers(2, size=200), 3))
    )
    assert report["scored_rows"] == 120
    assert report["score"]["accuracy"] < 0.7


def test_repeats_of_categories_are_scored():
    codes = np.random.default_rng(0).integers(3, size=(2, 200))
    names = np.array(["red", "green", "blue"])
    table = pd.DataFrame({"a": names[codes[0]], "b": names[codes[1]], "y": codes.sum(axis=0) % 3})
    assert fit_table(table)["score"]["accuracy"] == 1


def test_unrelated_random_walks_get_no_skill():
    report = fit_table(WALKS.assign(day=DAYS))
    assert report["latest_by"] == "day"
    assert report["score"]["r2"] < 0
    assert "the latest by day" in run_cli("fit", "data.csv", "-t", "y", "-o", "model").stdout
    assert fit_table(WALKS.assign(day=DAYS), "--split", "random")["latest_by"] is None


@pytest.mark.parametrize(
    ("table", "ordered_by"),
    [
        (WALKS.assign(day=DAYS).sample(frac=1, random_state=0), "day"),
        (WALKS.assign(day=DAYS.strftime("%d/%m/%Y"))[::-1], "day"),
        (WALKS.assign(born=np.random.default_rng(0).permutation(DAYS), day=DAYS), "day"),
        (WALKS.assign(year=DAYS.year, month=DAYS.month, day=DAYS.day), "year, month, day"),
        (WALKS.assign(exported=DAYS[0], day=DAYS).sample(frac=1, random_state=0), "day"),
        (WALKS.assign(year=2000 + np.arange(300) // 30).sample(frac=1, random_state=0), "year"),
        (WALKS.assign(exported=DAYS[0]), "row order"),
        (WALKS, "row order"),
    ],
    ids=[
        "shuffled",
        "newest first",
        "two dates",
        "date parts",
        "constant first date",
        "year",
        "constant date",
        "no dates",
    ],
)
def test_holdout_selects_latest_rows(table, ordered_by):
    holdout = hold_out_table(table)
    assert holdout.ordered_by == ordered_by
    np.testing.assert_allclose(sorted(table.y.iloc[holdout.split.test]), sorted(WALKS.y[240:]))


def test_rows_of_one_date_stay_on_one_side():
    holdout = hold_out_table(WALKS.assign(day=DAYS[np.arange(300) // 7]))
    assert len(holdout.split.train) % 7 == 0


@pytest.mark.parametrize(
    "table",
    [
        WALKS.sample(frac=1, random_state=0),
        WALKS.assign(a=WALKS.y + WALKS.a / 9).sort_values("y")[["a", "y"]],
        WALKS.assign(y=np.arange(300) // 100),
        WALKS.assign(day=DAYS[np.arange(300) // 298]).sample(frac=1, random_state=0),
        WALKS.assign(day=DAYS, y=np.arange(300) > 270),
    ],
    ids=["shuffled", "sorted by value", "sorted by class", "uneven dates", "one early class"],
)
def test_other_tables_are_split_at_random(table):
    assert hold_out_table(table).ordered_by is None


def test_encoding_is_learned_on_training_side():
    is_late = np.arange(300) >= 240
    table = WALKS.assign(
        a=np.where(np.arange(300) % 10, np.arange(300) + 0.5, np.nan),
        b=np.where(is_late, 1.5, np.nan),
        kind=np.where(is_late, "late", np.tile(["x", "x", "z"], 100)),
    )
    with patch.object(fit, "_compare_with_baseline", wraps=fit._compare_with_baseline) as spy:
        fit_table(table, "--split", "latest")
    scored_model, _, (X_test, _) = spy.call_args.args
    a, *_, kind = scored_model.table_.encodings_
    assert a.fill_value == table.a[:240].median()
    assert kind.level_digests == [hash_level("x"), hash_level("z")]
    np.testing.assert_allclose(X_test[:, -2:], [[2 / 3, 1 / 3]] * 60)


def test_study_tests_on_latest_rows():
    WALKS.assign(day=DAYS, y=np.sign(np.sin(np.arange(300) / 9))).to_csv("data.csv", index=False)
    result = run_cli("study", "--data", "data.csv", "-t", "y", "--epochs", 1, "--noise", 0)
    assert "The test set is the latest rows by day." in result.stderr
