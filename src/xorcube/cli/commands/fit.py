"""`xorcube fit`."""

__lazy_modules__ = [
    "xorcube.analysis.workflows.fit",
    "xorcube.preprocessing.column_types",
    "xorcube.preprocessing.parsing.names",
]

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import xorcube as xc
from xorcube.analysis.workflows.fit import FitResult, fit_file
from xorcube.cli import options
from xorcube.cli.model_loading import check_device
from xorcube.cli.output import (
    format_score_table,
    print_report,
    replace_parameters_with_flags,
    should_show_progress,
)
from xorcube.cli.overwriting import Output, match_stored, prepare_outputs
from xorcube.io.options import ReadOptions
from xorcube.preprocessing.column_types import format_excluded_columns
from xorcube.preprocessing.parsing.names import format_name_list
from xorcube.utils.data_log import collect_messages

EXAMPLES = """Examples:

xorcube fit wine.csv --target quality -o wine.xcube

xorcube fit houses.xlsx --target price --categorical zip --drop agent -o houses.xcube

xorcube fit photos/ --recipe quick --checkpoint photos.ckpt -o photos.xcube

xorcube fit rows.npy --target labels.npy -o rows.xcube
"""
_COLUMN_TYPE_TITLES = {"number": "Numbers", "category": "Categories", "date": "Dates"}


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class SplitMethod(StrEnum):
    auto = "auto"
    random = "random"
    latest = "latest"


class Recipe(StrEnum):
    default = "default"
    quick = "quick"
    best = "best"
    robust = "robust"


@options.add_read_options("drop", "keep", "categorical", "image_size", "day_first")
def run_command(
    read_options: ReadOptions,
    data: options.Data,
    out: Annotated[Path, typer.Option("--out", "-o", help="The model file.")],
    target: options.Target = None,
    task: Annotated[
        Task | None,
        typer.Option(case_sensitive=False, help="What to learn.", show_default="by the target"),
    ] = None,
    holdout: Annotated[
        float,
        typer.Option(min=0, max=0.5, help="The fraction to score on, if DATA has no test set."),
    ] = 0.2,
    split: Annotated[
        SplitMethod,
        typer.Option(
            case_sensitive=False,
            help="Which rows to hold out. auto takes the latest of dated rows or of a series.",
        ),
    ] = SplitMethod.auto,
    recipe: Annotated[
        Recipe, typer.Option(case_sensitive=False, help="Longer training, to classify images.")
    ] = Recipe.default,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Save training progress here, and resume from it.")
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    device: options.Device = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Train a classifier or a regressor, and score it beside a linear model."""
    check_device(device)
    outputs = [
        Output(out, match_stored("CubeClassifier", "CubeRegressor")),
        Output(checkpoint, lambda _: True),  # xc.checkpoint rejects any other file itself
    ]
    prepare_outputs(outputs, [data, target], force)
    with collect_messages() as messages:
        result = fit_file(
            data,
            replace(read_options, target=target, task=task.value if task else None, n_jobs=jobs),
            recipe=None if recipe == Recipe.default else recipe.value,
            holdout_fraction=holdout,
            split_method=split.value,
            checkpoint_path=checkpoint,
            seed=seed,
            device=device,
            verbose=should_show_progress(),
        )
    xc.save(result.model, out)

    messages = list(map(replace_parameters_with_flags, messages))
    summary = _build_summary(result, messages) | {"seed": seed, "out": str(out)}
    lines = [*_describe_data(result, task is None), *messages, "", *_describe_scores(result)]
    suffix = ", trained on all rows" if result.comparison and not result.data.test else ""
    print_report(as_json, summary, "\n".join([*lines, f"Wrote {out}{suffix}"]))


def _build_summary(result: "FitResult", messages: list[str]) -> dict[str, object]:
    data = result.data
    comparison = result.comparison
    return {
        "task": data.task,
        "target": data.target_names,
        "classes": result.model.classes_.tolist() if data.task == Task.classification else None,
        "rows": len(data.X),
        "row_shape": data.X.shape[1:],
        "features": data.feature_types,
        "left_out": data.left_out,
        "imputed": data.imputed_count,
        "notes": messages,
        "scored_rows": comparison.row_count if comparison else 0,
        "score": comparison and comparison.model,
        "baseline": comparison and comparison.baseline,
        "latest_by": result.ordered_by,
    }


def _describe_data(result: "FitResult", is_task_inferred: bool) -> list[str]:
    data = result.data
    subject = f" of {format_name_list(data.target_names)}" if data.target_names else ""
    lines = [f"{data.task.capitalize()}{subject}, on {len(data.X):,} rows."]
    if data.task == Task.classification:
        classes = result.model.classes_.tolist()
        lines.append(f"{len(classes):,} classes: {format_name_list(classes)}.")
        if is_task_inferred and len(classes) > 2 and not isinstance(classes[0], str):
            lines[-1] += " If these are values, set --task regression."
    feature_types = data.feature_types
    for column_type, title in _COLUMN_TYPE_TITLES.items():
        if names := [name for name in feature_types if feature_types[name] == column_type]:
            lines.append(f"{title}: {format_name_list(names)}.")
    if not feature_types:
        lines.append(f"Each row has {' by '.join(map(str, data.X.shape[1:]))} values.")
    if data.left_out:
        lines.append(format_excluded_columns(data.left_out))
        if set(data.left_out.values()) - {"dropped", "empty"}:
            lines[-1] += " To use one, name it in --keep."
    return lines


def _describe_scores(result: "FitResult") -> list[str]:
    if result.comparison is None:
        return []
    row_count, scores, baseline = result.comparison
    rows = f"the {row_count:,} {'test' if result.data.test else 'held-out'} rows"
    if result.ordered_by:
        rows += f", the latest by {result.ordered_by}"
    lines = [f"On {rows}:", format_score_table({"xorcube": scores, "linear baseline": baseline})]
    if result.data.task == Task.classification:
        is_baseline_better = baseline["accuracy"] > scores["accuracy"]
    else:
        is_baseline_better = baseline["rmse"] < scores["rmse"]
    if is_baseline_better:
        lines.append("The linear model does better here.")
    return [*lines, ""]
