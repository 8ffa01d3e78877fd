"""The stored types of the table encoder."""

__lazy_modules__ = [
    "xorcube.preprocessing.column_encoding",
    "xorcube.preprocessing.table_encoder",
]

from xorcube.preprocessing.column_encoding import ColumnEncoding
from xorcube.preprocessing.table_encoder import TableEncoder
from xorcube.serialization.stored_type import StoredEstimator, StoredType

STORED_TYPES = [
    StoredType(
        "ColumnEncoding",
        lambda: ColumnEncoding,
        "name column_type fill_value add_missing_indicator level_digests frequencies",
    ),
    StoredEstimator(
        "TableEncoder",
        lambda: TableEncoder,
        "drop keep categorical target decimal day_first",
        fitted="encodings_ left_out_ column_names_ target_names_ has_names_",
    ),
]
