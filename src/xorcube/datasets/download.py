"""Download MNIST, the work of Yann LeCun, Corinna Cortes and Christopher J.C. Burges."""

import os
from pathlib import Path

MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


def fetch_mnist() -> Path:
    """Return the directory of the four files, after downloading any that is missing or corrupt."""
    import pooch  # GPU machines lack it, and Python 3.12 ignores __lazy_modules__

    cache = os.environ.get("XORCUBE_DATA") or pooch.os_cache("xorcube")
    directory = Path(cache).expanduser() / "mnist"
    failures = []
    for mirror in MIRRORS:
        try:
            for name, checksum in CHECKSUMS.items():
                pooch.retrieve(mirror + name, checksum, name, directory)
        except (OSError, ValueError) as error:
            cause = "a wrong checksum" if type(error) is ValueError else type(error).__name__
            failures.append(f"{mirror} ({cause})")
        else:
            return directory
    raise OSError(
        f"Could not download MNIST into {directory} from {' or '.join(failures)}. If this machine "
        f"is offline, download {', '.join(CHECKSUMS)} on another, and pass their directory as "
        "`source`. `source='digits'` needs no download."
    )
