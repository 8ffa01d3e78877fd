"""Inspect and modify the JSON trees of the stored model files."""

from pathlib import Path
from unittest.mock import patch

from xorcube.storage import container

STORED_DIRECTORY = Path(__file__).parent / "stored"
CURRENT_FORMAT_DIRECTORY = STORED_DIRECTORY / f"format-{container.FORMAT_VERSION}"


def iter_nodes(tree):
    """Yield every dict and list in `tree`."""
    if isinstance(tree, dict | list):
        yield tree
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from iter_nodes(child)


def list_objects(tree):
    """Return the nodes that have a type name, "part", and its "fields"."""
    return [node for node in iter_nodes(tree) if isinstance(node, dict) and "part" in node]


def collect_field_names(trees):
    """Return the names of the fields that occur in `trees`, by type name."""
    field_names = {}
    for node in list_objects(list(trees)):
        field_names.setdefault(node["part"], set()).update(node["fields"])
    return field_names


def set_field(tree, type_name, field_name, value):
    """Set a field of the first object of type `type_name`."""
    node = next(node for node in list_objects(tree) if node["part"] == type_name)
    node["fields"][field_name] = value


def write_modified_file(source, directory, modify_tree):
    """Return the path of a modified copy of `source`, in its format and with a valid checksum."""
    contents = container.read_file(source)
    modify_tree(contents.tree)
    path = directory / "modified.xcube"
    with patch.object(container, "FORMAT_VERSION", contents.version):
        container.write_file(path, contents)
    return path
