"""Registry entries: how the objects of one class map to named fields in a file."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from xorcube.storage.tree import Fields, UnsupportedTypeError

_SKLEARN_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "_sklearn_output_config")


@dataclass(frozen=True)
class StoredType:
    """A class whose constructor takes its fields as keywords.

    Parameters
    ----------
    name : str
        The type's name in a file.
    get_class : callable
        Returns the class. It is deferred, so that `load` imports only what a file needs.
    fields : str
        The field names in a file, separated by spaces.
    validate : callable, optional
        Raises ValueError if a loaded object's shapes are inconsistent.
    attribute_names : mapping
        The attribute of each field whose name differs in the class.
    """

    name: str
    get_class: Callable[[], Any]
    fields: str
    validate: Callable[[Any], None] | None = None
    attribute_names: Mapping[str, str] = field(default_factory=dict)

    def get_fields(self, value: Any) -> Fields:
        return {name: getattr(value, self.get_attribute_name(name)) for name in self.fields.split()}

    def build_object(self, fields: Fields, version: int) -> Any:
        self.check_field_names(fields, self.fields.split())
        return self.get_class()(**self.map_to_attributes(fields))

    def get_attribute_name(self, field_name: str) -> str:
        return self.attribute_names.get(field_name, field_name)

    def map_to_attributes(self, fields: Fields) -> Fields:
        return {self.get_attribute_name(name): value for name, value in fields.items()}

    def check_field_names(self, names: Collection[str], known_names: Collection[str]) -> None:
        if unknown_names := [name for name in names if name not in known_names]:
            raise ValueError(f"{self.name} has unknown fields {unknown_names}")


@dataclass(frozen=True, kw_only=True)
class StoredEstimator(StoredType):
    """An estimator. `fields` are its parameters, and any of its `fitted` attributes may be absent.

    `device` is never stored, since the machine that loads the file may lack that device.
    """

    fitted: str

    def get_fields(self, value: Any) -> Fields:
        return super().get_fields(value) | self.select_fitted_fields(vars(value))

    def select_fitted_fields(self, state: Fields) -> Fields:
        names = {self.get_attribute_name(name): name for name in self._list_fitted_names()}
        if unknown_names := [name for name in state if _is_fitted(name) and name not in names]:
            raise UnsupportedTypeError(
                f"{self.name} has the attributes {unknown_names}, which a model file cannot "
                "store. Delete them, or use pickle."
            )
        return {name: state[attribute] for attribute, name in names.items() if attribute in state}

    def build_object(self, fields: Fields, version: int) -> Any:
        fitted_names = self._list_fitted_names()
        if version == 1:  # it also stored the attributes that a user had added
            fitted_names += filter(_is_fitted, fields)
        parameters = {name: value for name, value in fields.items() if name not in fitted_names}
        fitted = {name: value for name, value in fields.items() if name in fitted_names}
        estimator = super().build_object(parameters, version)
        vars(estimator).update(self.map_to_attributes(fitted))
        return estimator

    def _list_fitted_names(self) -> list[str]:
        return [*self.fitted.split(), "sample_shape_", *_SKLEARN_ATTRIBUTES]


class StoredStream(StoredType):
    """A live stream, whose fields are its private attributes."""

    def get_attribute_name(self, field_name: str) -> str:
        return self.attribute_names.get(field_name, f"_{field_name}")

    def build_object(self, fields: Fields, version: int) -> Any:
        names = self.fields.split()
        self.check_field_names(fields, names)
        stream = object.__new__(self.get_class())
        stream.__setstate__({self.get_attribute_name(name): fields[name] for name in names})
        return stream


@dataclass(frozen=True)
class Migration:
    """How an object of one stored type becomes one of the next format.

    Its fields are renamed, and then passed to `convert`. Its children are already migrated.
    """

    type_name: str | None = None
    renamed_fields: Mapping[str, str] = field(default_factory=dict)
    convert: Callable[[Fields], Fields] = dict


def _is_fitted(attribute_name: str) -> bool:
    return attribute_name.endswith("_") and not attribute_name.startswith("_")
