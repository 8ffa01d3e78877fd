"""The options for reading a data file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the user has specified about a file. `xorcube.datasets.load` describes the fields."""

    target: str | None = None
    task: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    image_size: int | None = None
    n_jobs: int | None = None

    @property
    def has_overrides(self) -> bool:
        return bool(self.drop or self.keep or self.categorical)

    @property
    def target_file(self) -> Path | None:
        return Path(self.target) if self.target and Path(self.target).is_file() else None

    @property
    def target_names(self) -> list[str]:
        """`target` itself, since a name may contain a comma, and then its comma-separated parts."""
        return [self.target, *map(str.strip, self.target.split(","))] if self.target else []


DEFAULT_READ_OPTIONS = ReadOptions()
