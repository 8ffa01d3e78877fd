"""The base class of tabular analysis results."""

import json
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Report[Row]:
    """Rows of measurements, and the settings that produced them."""

    rows: list[Row]
    settings: dict[str, object]

    def to_frame(self) -> pd.DataFrame:
        """Convert `rows` to a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per element of `rows`, and one column per key.
        """
        return pd.DataFrame(self.rows)

    def to_json(self) -> str:
        """Serialize the result as JSON.

        Returns
        -------
        str
            A JSON object with the keys "settings" and "rows".
        """
        return json.dumps({"settings": self.settings, "rows": self.rows}, indent=1) + "\n"
