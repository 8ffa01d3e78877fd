"""The registry of every type that a file may hold.

To change a stored name or field, raise `FORMAT_VERSION` and add a migration. To rename an attribute
without changing the format, list it in its entry's `attribute_names`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

from xorcube.serialization.migrations import codec as codec_migrations
from xorcube.serialization.migrations import components as component_migrations
from xorcube.serialization.migrations import models as model_migrations
from xorcube.serialization.migrations import tables as table_migrations
from xorcube.serialization.stored_type import Migration, StoredType
from xorcube.serialization.types import codec, components, models, tables
from xorcube.storage.container import FORMAT_VERSION
from xorcube.storage.tree import Fields

STORED_TYPES: Mapping[str, StoredType] = {
    stored_type.name: stored_type
    for package in (components, tables, models, codec)
    for stored_type in package.STORED_TYPES
}

# By the format that they read, and then by the type's name in that format.
_MIGRATIONS: Mapping[int, Mapping[str, Migration]] = {
    1: {
        **component_migrations.FORMAT_1,
        **table_migrations.FORMAT_1,
        **model_migrations.FORMAT_1,
        **codec_migrations.FORMAT_1,
    }
}
# Fields that are renamed in every type.
_RENAMED_FIELDS = {1: {"row_shape_": "sample_shape_"}}


@dataclass(frozen=True)
class Registry:
    """Converts objects to fields of the current format, and fields of `version` to objects.

    Unless `with_rows` is True, a ridge is stored without its training samples.
    """

    version: int = FORMAT_VERSION
    with_rows: bool = False

    def encode_object(self, value: object) -> tuple[str, Fields] | None:
        stored_type = _find_stored_type(type(value))
        if stored_type is None:
            return None
        if self.with_rows and stored_type is components.RIDGE_READOUT:
            stored_type = components.RIDGE_READOUT_WITH_ROWS
        return stored_type.name, stored_type.get_fields(value)

    def decode_object(self, type_name: str, fields: Fields) -> object:
        # Objects are migrated, and not the JSON tree, whose references use the old paths.
        for version in range(self.version, FORMAT_VERSION):
            migration = _MIGRATIONS[version].get(type_name, Migration())
            new_names = {**_RENAMED_FIELDS[version], **migration.renamed_fields}
            fields = {new_names.get(name, name): value for name, value in fields.items()}
            fields = migration.convert(fields)
            type_name = migration.type_name or type_name
        if type_name not in STORED_TYPES:
            raise ValueError(f"unknown type {type_name!r}")
        stored_type = STORED_TYPES[type_name]
        value = stored_type.build_object(fields, self.version)
        if stored_type.validate:
            stored_type.validate(value)
        return value


def _find_stored_type(cls: type) -> StoredType | None:
    # Trying the entry of the same name first avoids importing every stored class.
    same_name = [STORED_TYPES[cls.__name__]] if cls.__name__ in STORED_TYPES else []
    candidates = chain(same_name, STORED_TYPES.values())
    return next((candidate for candidate in candidates if candidate.get_class() is cls), None)
