"""Times every estimator's calls against a peer, on shapes drawn from a seed.

Run: python benchmarks/width.py [SEED [GROUP ...]]. A group is a key of `CASE_GROUPS`. With groups,
the table is printed and not recorded.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
from calls import codec, fields, streams
from common import measure_median_seconds, measure_peak_mib
from recording import format_table, record_table
from sklearn.exceptions import ConvergenceWarning

# A group's index is part of its seed, so append new groups.
CASE_GROUPS = {
    "episodes": fields.generate_episode_cases,
    "cube": fields.generate_cube_cases,
    "cnn": fields.generate_cnn_cases,
    "images": fields.generate_image_cases,
    "tables": fields.generate_table_cases,
    "reservoirs": streams.generate_reservoir_cases,
    "regressors": streams.generate_regressor_cases,
    "classifiers": streams.generate_classifier_cases,
    "forecasters": streams.generate_forecaster_cases,
    "state_space": streams.generate_state_space_cases,
    "codec": codec.generate_codec_cases,
    "world_model": codec.generate_world_model_cases,
}
PEERS = [
    "hypercube-wtf",
    "hypercube-cnn",
    "hypercube-esn",
    "hypercube-worldmodel",
    "reservoirpy",
    "scikit-learn",
]
SIZES = "one", "small", "large"


def measure_sgemm_rate():
    """Return the multiply-adds per second of a float32 matrix product."""
    matrix = np.ones((2048, 2048), np.float32)
    return len(matrix) ** 3 / measure_median_seconds(lambda: matrix @ matrix)[0]


def time_group(cases, sgemm_rate):
    """Yield a table row for each call. A call's cases come in order of size."""
    cells_by_name = defaultdict(lambda: dict.fromkeys(SIZES, ""))
    largest_by_name = {}
    for case in cases:
        seconds, peer_seconds = measure_median_seconds(case.call, case.peer_call)
        milliseconds = f"{1e3 * seconds:,.0f}" if seconds > 0.01 else f"{1e3 * seconds:.2g}"
        row_count = "" if case.size == "one" else f"{case.row_count:,} in "
        cell = f"{peer_seconds / seconds:.1f}x ({row_count}{milliseconds})"
        cells_by_name[case.name][case.size] = cell
        largest_by_name[case.name] = case, seconds
    for name, (case, seconds) in largest_by_name.items():
        yield [
            f"`{name}`",
            case.peer_name,
            case.shape,
            *cells_by_name[name].values(),
            f"{measure_peak_mib(case.call):.1f}",
            f"{case.multiply_adds / seconds / sgemm_rate:.0%}" if case.multiply_adds else "",
        ]


def main(seed=0, *group_names):
    warnings.simplefilter("ignore", ConvergenceWarning)  # the targets are random
    sgemm_rate = measure_sgemm_rate()
    rows = []
    for name in group_names or CASE_GROUPS:
        rng = np.random.default_rng([int(seed), list(CASE_GROUPS).index(name)])
        rows += time_group(CASE_GROUPS[name](rng), sgemm_rate)
    header = ["Call", "Peer", "Shape", "One", "Small", "Large", "MiB"]
    header.append(f"Of SGEMM's {2e-9 * sgemm_rate:.0f} GFLOP/s")
    if group_names:
        print(format_table(header, rows))
    else:
        record_table("calls", header, rows, packages=PEERS)


if __name__ == "__main__":
    main(*sys.argv[1:])
