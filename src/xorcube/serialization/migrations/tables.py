"""Migrations of the table encoder."""

__lazy_modules__ = [
    "xorcube.preprocessing.column_encoding",
    "xorcube.preprocessing.parsing.names",
]

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from xorcube.preprocessing.column_encoding import MAX_LEVEL_COUNT
from xorcube.preprocessing.parsing.names import hash_level
from xorcube.serialization.stored_type import Migration
from xorcube.storage.tree import Fields


def upgrade_table_encoder(fields: Fields) -> Fields:
    """For a cube estimator's `fields`, add `table`, and recover the categories' frequencies."""
    encoder = fields.get("table_")
    if encoder is None:
        return fields
    means = fields["packer_"].scaler_.mean
    start = 0
    for index, encoding in enumerate(encoder.encodings_):
        level_count = len(encoding.level_digests)
        frequencies = means[start : start + level_count]
        start += encoding.width
        # With the maximum level count, any other value may have been encoded as zeros in training.
        if level_count < MAX_LEVEL_COUNT and frequencies.any():
            frequencies = frequencies / frequencies.sum()
            encoder.encodings_[index] = replace(encoding, frequencies=frequencies.tolist())
    return fields | {"table": clone(encoder)}


def _hash_levels(fields: Fields) -> Fields:
    digests = list(map(hash_level, fields.pop("levels")))
    return fields | {"level_digests": digests}


def _add_encoder_parameters(fields: Fields) -> Fields:
    """Add overrides that reproduce the column types, since format 1 did not store the user's."""
    names = fields["column_names_"]
    types = {encoding.name: encoding.column_type for encoding in fields["encodings_"]}
    dropped = [name for name in names if name not in types and name not in fields["target_names_"]]
    if fields["has_names_"]:
        fields["feature_names_in_"] = np.array(names, object)
    return fields | {
        "drop": dropped,
        "keep": [name for name in types if types[name] != "category"],
        "categorical": [name for name in types if types[name] == "category"],
        "target": list(fields["target_names_"]),
        "left_out_": dict.fromkeys(dropped, "dropped"),
        "n_features_in_": len(names),
        "sample_shape_": (len(names),),
    }


FORMAT_1 = {
    "Feature": Migration(
        "ColumnEncoding",
        {"role": "column_type", "fill": "fill_value", "marks_gaps": "add_missing_indicator"},
        _hash_levels,
    ),
    "TableSchema": Migration(
        "TableEncoder",
        {
            "features": "encodings_",
            "targets": "target_names_",
            "columns": "column_names_",
            "has_names": "has_names_",
        },
        _add_encoder_parameters,
    ),
}
