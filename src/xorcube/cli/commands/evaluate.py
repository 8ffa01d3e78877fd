"""`xorcube evaluate`."""

__lazy_modules__ = ["xorcube.analysis.workflows.evaluate"]

from dataclasses import replace

from xorcube.analysis.workflows.evaluate import ClassCounts, evaluate_file
from xorcube.cli import options
from xorcube.cli.model_loading import check_device, load_model
from xorcube.cli.output import (
    format_score_table,
    print_report,
    replace_parameters_with_flags,
    should_show_progress,
)
from xorcube.io.options import ReadOptions
from xorcube.utils.data_log import collect_messages
from xorcube.utils.display import align_columns

EXAMPLES = """Examples:

xorcube evaluate wine.xcube test.csv

xorcube evaluate net.hcnw rows.npy --target labels.npy --json
"""
_MAX_LISTED_CLASS_COUNT = 30


@options.add_read_options("drop", "day_first")
def run_command(
    read_options: ReadOptions,
    model: options.Model,
    data: options.Data,
    target: options.Target = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on rows whose targets are known."""
    check_device(device)
    with collect_messages() as messages:
        row_count, scores, class_counts = evaluate_file(
            load_model(model, jobs, device),
            data,
            replace(read_options, target=target, n_jobs=jobs),
            verbose=should_show_progress(),
        )
    messages = list(map(replace_parameters_with_flags, messages))
    summary: dict[str, object] = {"rows": row_count, "notes": messages, "score": scores}
    lines = [*messages, format_score_table({f"{row_count:,} rows": scores})]
    if class_counts:
        summary["classes"] = {
            label: {"rows": counts.actual, "predicted": counts.predicted, "right": counts.correct}
            for label, counts in class_counts.items()
        }
        if len(class_counts) <= _MAX_LISTED_CLASS_COUNT:
            lines += ["", _format_class_table(class_counts)]
    print_report(as_json, summary, "\n".join(lines))


def _format_class_table(class_counts: "dict[str, ClassCounts]") -> str:
    rows = [["class", "rows", "recall", "precision"]]
    for label, (actual, predicted, correct) in class_counts.items():
        ratios = (f"{correct / total:.3f}" if total else "" for total in (actual, predicted))
        rows.append([label, f"{actual:,}", *ratios])
    return align_columns(rows, n_left_aligned=1)
