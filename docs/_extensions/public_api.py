"""Lists the public API, and checks that its docstrings are complete."""

import inspect
from collections.abc import Iterator
from functools import cached_property

from numpydoc.docscrape import NumpyDocString

import xorcube
import xorcube.datasets
import xorcube.torch
from xorcube.models.esn.regressor_stream import RegressorStream
from xorcube.models.forecasting.stream import ForecastStream
from xorcube.reservoir.live_stream import Stream

PUBLIC_MODULES = (xorcube, xorcube.datasets, xorcube.torch)
# Users get these from an estimator's `stream` method, so their constructors are private.
STREAM_CLASSES = (Stream, RegressorStream, ForecastStream)

# Methods without a leading underscore that only xorcube or PyTorch calls. Each entry is a method
# name, or `Class.method` if another class has a public method of that name.
INTERNAL_METHODS = {"extra_repr", "compute_explained_variance", "copy_with_single_decoder"}


def list_sections() -> dict[str, dict[str, object]]:
    """Return the public objects of each section of the reference, by their import path."""
    sections = {}
    for module in PUBLIC_MODULES:
        sections[module.__name__] = {
            f"{module.__name__}.{name}": getattr(module, name)
            for name in sorted(module.__all__)
            if not inspect.ismodule(getattr(module, name))
        }
    sections["Live streams"] = {f"{cls.__module__}.{cls.__name__}": cls for cls in STREAM_CLASSES}
    return sections


def list_members(cls: type, package: str = "xorcube") -> dict[str, object]:
    """Return the public members of `cls` that a class of `package` defines."""
    members = {}
    for name in dir(cls):
        if name.startswith("_") or {name, f"{cls.__name__}.{name}"} & INTERNAL_METHODS:
            continue
        member = getattr(cls, name, None)
        owner = next(base for base in cls.__mro__ if name in vars(base))
        # scikit-learn adds its `set_*_request` methods to each subclass.
        module = member.__module__ if inspect.isfunction(member) else owner.__module__
        if module.partition(".")[0] == package:
            members[name] = member
    return members


def list_methods(cls: type) -> list[str]:
    """Return the names of the public methods of `cls`, with `fit` first."""
    names = [
        name
        for name, member in list_members(cls).items()
        if inspect.isfunction(member) or inspect.ismethod(member)
    ]
    return sorted(names, key=lambda name: name != "fit")


def list_properties(cls: type) -> list[str]:
    """Return the names of the public properties that the `Attributes` section omits."""
    documented = _list_documented_names(_parse_docstring(cls)["Attributes"])
    return [
        name
        for name, member in list_members(cls).items()
        if isinstance(member, property | cached_property) and name not in documented
    ]


def find_docstring_errors() -> Iterator[str]:
    """Yield a message for each missing docstring, parameter description or `Returns` section."""
    for objects in list_sections().values():
        for public_object in objects.values():
            name = public_object.__name__
            yield from (f"{name}: {error}" for error in _check_docstring(public_object))
            if inspect.isclass(public_object):
                for member in list_methods(public_object) + list_properties(public_object):
                    errors = _check_docstring(getattr(public_object, member))
                    yield from (f"{name}.{member}: {error}" for error in errors)


def _check_docstring(public_object: object) -> Iterator[str]:
    docstring = _parse_docstring(public_object)
    if not any(docstring["Summary"]):
        yield "no docstring"
    elif inspect.isclass(public_object):
        if public_object not in STREAM_CLASSES and not issubclass(public_object, Exception):
            entries = docstring["Parameters"]
            if not entries and not hasattr(public_object, "fit"):
                entries = docstring["Attributes"]  # result types list their fields here
                yield from _check_parameters(public_object, entries, allow_extra=True)
            else:
                yield from _check_parameters(public_object, entries)
    elif callable(public_object):
        yield from _check_parameters(public_object, docstring["Parameters"])
        returns_none = inspect.signature(public_object).return_annotation in (None, "None")
        if not (returns_none or docstring["Returns"] or docstring["Yields"]):
            yield "no Returns section"


def _check_parameters(function: object, entries: list, allow_extra: bool = False) -> Iterator[str]:
    expected = [
        name
        for name in inspect.signature(function).parameters
        if name != "self" and not name.startswith("_")
    ]
    described = _list_documented_names([entry for entry in entries if entry.desc])
    if missing := [name for name in expected if name not in described]:
        yield f"no description of the parameters {', '.join(missing)}"
    unknown = [name for name in _list_documented_names(entries) if name not in expected]
    if unknown and not allow_extra:
        yield f"the signature has no parameters {', '.join(unknown)}"


def _parse_docstring(public_object: object) -> NumpyDocString:
    return NumpyDocString(inspect.getdoc(public_object) or "")


def _list_documented_names(entries: list) -> list[str]:
    return [name.strip(" *\\") for entry in entries for name in entry.name.split(",")]
