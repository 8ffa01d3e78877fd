"""The result of `sensitivity_study`."""

from dataclasses import dataclass
from typing import TypedDict

import pandas as pd

from xorcube.analysis.report import Report
from xorcube.utils.display import align_columns

TRAINING_SETS = ("clean", "corrupted")


class StudyRow(TypedDict):
    """One measurement. The keys are part of the JSON and checkpoint formats."""

    arm: str
    training: str
    noise: float
    seed: int
    accuracy: float
    train_accuracy: float


@dataclass(frozen=True)
class StudyResult(Report[StudyRow]):
    """Accuracies measured by `sensitivity_study`.

    Print it for a table, or pass it to `plot_study` for a figure.

    Attributes
    ----------
    rows : list of dict
        One dict per arm, training set, test noise level and seed, with the keys "arm", "training"
        ("clean" or "corrupted"), "noise", "seed", "accuracy" and "train_accuracy". The last is
        measured without test noise, on the samples and labels that the arm was fitted on.
    settings : dict
        The sample counts "n_train" and "n_test", and descriptions of "corrupt" and "arms".
    """

    def summary(self) -> pd.DataFrame:
        """Aggregate the test accuracy over seeds.

        Returns
        -------
        pandas.DataFrame
            The columns "mean" and "std", indexed by arm, training set and noise level. The
            additional training set "drop" is the clean minus the corrupted accuracy, paired by
            seed. With one seed, "std" is NaN.
        """
        accuracy = self.to_frame().set_index(["training", "arm", "noise", "seed"])["accuracy"]
        by_training_set = {name: accuracy.xs(name) for name in TRAINING_SETS}
        by_training_set["drop"] = by_training_set["clean"] - by_training_set["corrupted"]
        stacked = pd.concat(by_training_set, names=["training"])
        return stacked.groupby(["arm", "training", "noise"], sort=False).agg(["mean", "std"])

    def __str__(self) -> str:
        frame = self.to_frame()
        test_percentages = 100 * self.summary()
        train_percentages = 100 * frame.groupby(["arm", "training"])["train_accuracy"].mean()
        noise_levels = frame["noise"].unique()
        n_seeds = frame["seed"].nunique()

        table = [["arm", "training", "train", *(f"σ={level:g}" for level in noise_levels)]]
        for arm in frame["arm"].unique():
            for training in (*TRAINING_SETS, "drop"):
                cells = [
                    arm if training == "clean" else "",
                    training,
                    "" if training == "drop" else f"{train_percentages[arm, training]:.1f}",
                ]
                for level in noise_levels:
                    mean, std = test_percentages.loc[arm, training, level]
                    cell = f"{round(mean, 1):z.1f}"
                    cells.append(f"{cell} ±{std:.1f}" if n_seeds > 1 else cell)
                table.append(cells)

        heading = ["Accuracy in % at test noise σ, and its drop in points with corrupted training"]
        if n_seeds > 1:
            heading.append(f"Mean ± standard deviation over {n_seeds} seeds")
        return "\n".join([*heading, "", align_columns(table, n_left_aligned=2)])
