"""Renders the API reference: an index, and one reStructuredText page for each public name."""

import inspect

import public_api

# The inherited methods that a page names. Metadata routing and `get_params` are left out.
_SKLEARN_METHODS = ("fit_transform", "get_feature_names_out", "score", "set_output")


def render_pages() -> dict[str, str]:
    """Return the text of each page, by its path under the generated directory."""
    return {
        f"api/{_get_display_name(path, public_object)}.rst": _render_page(path, public_object)
        for objects in public_api.list_sections().values()
        for path, public_object in objects.items()
    }


def render_index() -> str:
    """Return the summary tables that follow the text of api.md, in MyST."""
    lines = []
    for title, objects in public_api.list_sections().items():
        lines += ["", f"## {title}", "", "```{eval-rst}"]
        lines += [".. autosummary::", "   :signatures: none", ""]
        lines += [f"   ~{path}" for path in objects]
        lines += ["", ".. toctree::", "   :hidden:", ""]
        for path, public_object in objects.items():
            name = _get_display_name(path, public_object)
            lines.append(f"   {name.removeprefix('xorcube.')} </generated/api/{name}>")
        lines.append("```")
    return "\n".join(lines) + "\n"


def hide_private_constructor(app, kind, name, public_object, options, signature, annotation):
    """Handle `autodoc-process-signature`."""
    if public_object in public_api.STREAM_CLASSES:
        return "", None
    return None


def _get_display_name(path: str, public_object: object) -> str:
    if public_object in public_api.STREAM_CLASSES:
        return public_object.__name__
    return path


def _render_page(path: str, public_object: object) -> str:
    module, _, name = path.rpartition(".")
    title = _get_display_name(path, public_object)
    lines = [title, "=" * len(title), "", f".. currentmodule:: {module}", ""]
    if not inspect.isclass(public_object):
        lines.append(f".. autofunction:: {name}")
    elif issubclass(public_object, Exception):
        lines += [f".. autoexception:: {name}", "   :show-inheritance:"]
    else:
        lines += [f".. autoclass:: {name}", ""]
        lines += [f"   {line}" for line in _render_members(public_object)]
    return "\n".join(lines) + "\n"


def _render_members(cls: type) -> list[str]:
    lines = [f".. autoproperty:: {name}" for name in public_api.list_properties(cls)]
    lines += [f".. automethod:: {name}" for name in public_api.list_methods(cls)]
    inherited = public_api.list_members(cls, package="sklearn")
    if names := [f"`{name}`" for name in _SKLEARN_METHODS if name in inherited]:
        lines += ["", f"Inherited from scikit-learn: {', '.join(names)}."]
    return lines
