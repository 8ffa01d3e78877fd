"""Encode nested values as a JSON tree and named tensors, and decode them.

Only NumPy's random generators and the types of the given registry are ever constructed.
"""

import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array

# JSON, and the values that are decoded from it, have no static type.
type Node = Any
type Fields = dict[str, Any]

_BIT_GENERATORS = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}


class TypeRegistry(Protocol):
    def encode_object(self, value: object) -> tuple[str, Fields] | None:
        """Return the stored type's name and the fields, or None for an unregistered class."""

    def decode_object(self, type_name: str, fields: Fields) -> object: ...


class UnsupportedTypeError(TypeError, ValueError):
    """A model has a component that a model file cannot store."""


def encode_tree(
    value: object, registry: TypeRegistry | None = None
) -> tuple[Node, dict[str, Array]]:
    """Return the JSON tree of `value`, and the tensors that it refers to by name."""
    encoder = _TreeEncoder(registry)
    return encoder.encode_value(value, ""), encoder.tensors


def decode_tree(
    tree: Node, tensors: Mapping[str, Array], registry: TypeRegistry | None = None
) -> Any:
    return _TreeDecoder(tensors, registry).decode_node(tree, "")


class _TreeEncoder:
    def __init__(self, registry: TypeRegistry | None) -> None:
        self.tensors: dict[str, Array] = {}
        self._registry = registry
        # Keeping each value alive prevents a later one from reusing its id.
        self._visited: dict[int, tuple[str, object]] = {}

    def encode_value(self, value: object, path: str) -> Node:
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, np.generic):
            return {"scalar": self._encode_array(np.asarray(value), path)}
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, list):
            return [self.encode_value(item, _join_path(path, i)) for i, item in enumerate(value)]
        if type(value) is tuple or type(value) is range:
            return {"tuple": self.encode_value(list(value), path)}
        if isinstance(value, dict):
            return {"dict": self.encode_value([list(pair) for pair in value.items()], path)}
        if id(value) in self._visited:
            return {"same": self._visited[id(value)][0]}
        self._visited[id(value)] = path, value
        if isinstance(value, np.ndarray):
            return self._encode_array(value, path)
        return self._encode_object(value, path)

    def _encode_object(self, value: object, path: str) -> Node:
        encoded = _encode_generator(value)
        if encoded is None and self._registry:
            encoded = self._registry.encode_object(value)
        if encoded is None:
            raise _make_type_error(f"{type(value).__module__}.{type(value).__qualname__}", path)
        type_name, fields = encoded
        nodes = {
            name: self.encode_value(item, _join_path(path, name)) for name, item in fields.items()
        }
        return {"part": type_name, "fields": nodes}

    def _encode_array(self, array: Array, path: str) -> Node:
        if array.dtype.kind in "OUT":
            items = self.encode_value(array.ravel().tolist(), path)
            return {"items": items, "shape": array.shape, "is_text": array.dtype != object}
        if array.dtype.kind in "mM":
            counts = self._encode_array(array.view(np.int64), path)
            return {"times": counts, "dtype": array.dtype.name}
        if array.dtype.kind not in "biuf" or array.itemsize > 8:
            raise _make_type_error(f"an array of {array.dtype}", path)
        # The memory order is preserved, because a matrix product's rounding depends on it.
        is_transposed = array.flags.f_contiguous and not array.flags.c_contiguous
        self.tensors[path] = np.asarray(array.T if is_transposed else array, order="C")
        return {"transposed" if is_transposed else "tensor": path}


class _TreeDecoder:
    def __init__(self, tensors: Mapping[str, Array], registry: TypeRegistry | None) -> None:
        self._tensors = tensors
        self._registry = registry
        self._values_by_path: dict[str, object] = {}

    def decode_node(self, node: Node, path: str) -> Any:
        if isinstance(node, list):
            return [self.decode_node(item, _join_path(path, i)) for i, item in enumerate(node)]
        if isinstance(node, dict):
            self._values_by_path[path] = self._decode_tagged_node(node, path)
            return self._values_by_path[path]
        return node

    def _decode_tagged_node(self, node: dict[str, Node], path: str) -> object:
        match node:
            case {"same": str(first_path)}:
                return self._values_by_path[first_path]
            case {"tensor": str(name)}:
                return self._tensors[name]
            case {"transposed": str(name)}:
                return self._tensors[name].T
            case {"scalar": array}:
                return self.decode_node(array, path)[()]
            case {"float": str(text)}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self.decode_node(items, path))
            case {"dict": list(pairs)}:
                return dict(self.decode_node(pairs, path))
            case {"times": array, "dtype": str(name)} if np.dtype(name).kind in "mM":
                return self.decode_node(array, path).view(name)
            case {"items": list(items), "shape": list(shape), "is_text": bool(is_text)}:
                array = np.fromiter(self.decode_node(items, path), object).reshape(shape)
                if not is_text:
                    return array
                max_length = max(map(len, items), default=0)
                check_memory(4 * len(items) * max_length, "An array of labels", "")
                return array.astype(str)
            case {"part": str(type_name), "fields": dict(nodes)}:
                return self._decode_object(type_name, nodes, path)
        raise ValueError(f"invalid node at {path!r}")

    def _decode_object(self, type_name: str, nodes: dict[str, Node], path: str) -> object:
        fields = {
            name: self.decode_node(node, _join_path(path, name)) for name, node in nodes.items()
        }
        if type_name in ("Generator", "RandomState"):
            return _decode_generator(type_name, **fields)
        if self._registry is None:
            raise ValueError(f"unknown type {type_name!r} at {path!r}")
        try:
            return self._registry.decode_object(type_name, fields)
        except ValueError as error:
            if path and type(error) is ValueError:
                raise ValueError(f"in {path}, {error}") from error
            raise


def _join_path(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def _make_type_error(description: str, path: str) -> UnsupportedTypeError:
    return UnsupportedTypeError(
        f"{path or 'The model'} is {description}, but a model file stores only xorcube's types. "
        "Store this model with pickle or joblib instead."
    )


def _encode_generator(value: object) -> tuple[str, Fields] | None:
    if type(value) is np.random.Generator:
        return "Generator", {"state": value.bit_generator.state}
    if type(value) is np.random.RandomState:
        return "RandomState", {"state": value.get_state(legacy=False)}
    return None


def _decode_generator(type_name: str, state: Node) -> object:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown bit generator {state['bit_generator']!r}")
    bit_generator = _BIT_GENERATORS[state["bit_generator"]]()
    if type_name == "Generator":
        bit_generator.state = state
        return np.random.Generator(bit_generator)
    random_state = np.random.RandomState(bit_generator)
    random_state.set_state(state)
    return random_state
