"""Write the current format's missing fixtures. Existing files are never overwritten.

Run: PYTHONPATH=tests python tests/stored/write.py
"""

from pathlib import Path

import numpy as np
from fitted_models import (
    CASES,
    compute_outputs,
    fit_until_interrupted,
    get_fitted_model,
    make_archive,
)

import xorcube as xc
from xorcube.storage.container import FORMAT_VERSION

directory = Path(__file__).parent / f"format-{FORMAT_VERSION}"
directory.mkdir(exist_ok=True)
for name in CASES:
    if not (directory / f"{name}.xcube").exists():
        xc.save(
            get_fitted_model(name), directory / f"{name}.xcube", with_rows=name == "RidgeReadout"
        )
        np.savez_compressed(
            directory / f"{name}.npz", *compute_outputs(name, get_fitted_model(name))
        )
if not (directory / "compressed.data").exists():
    make_archive().save(directory / "compressed.data")
    np.save(directory / "compressed.npy", make_archive().decode_rows()[:8])
if not (directory / "run.ckpt").exists():
    fit_until_interrupted(directory / "run.ckpt")
