"""Lazy imports for the command's process. A program that imports xorcube is not affected.

Imports are most of a short command's time, and it uses a small part of each library: Arrow, for
example, imports pandas only to learn its types. Arrow and Numba inspect their own globals or
register implementations as they load, so their imports stay eager.
"""

import sys

# In these packages, every import at module level is deferred until the first use of its name.
_LAZY_PACKAGES = {"xorcube", "sklearn", "pandas", "joblib", *sys.stdlib_module_names}
# Compilers read the globals of these modules directly, and would find unresolved imports.
_COMPILED_MODULE_PREFIXES = (
    "xorcube.backends.numba.kernels",
    "xorcube.backends.torch",
    "xorcube.backends.triton",
)
# These modules are imported for a side effect, so no use of a name would load them.
_SIDE_EFFECT_MODULE_PREFIXES = (
    "joblib.externals.loky.backend",  # registers reducers for pickle
    "pandas._config",  # registers options
    "pandas.core.config_init",
    "pandas._libs",  # exports the C API that pandas' extension modules share
    "pandas.core.api",  # imports the next four, which register the names of dtypes
    "pandas.core.arrays.boolean",
    "pandas.core.arrays.floating",
    "pandas.core.arrays.integer",
    "pandas.core.arrays.string_",
)


def defer_imports() -> None:
    if hasattr(sys, "set_lazy_imports"):
        sys.set_lazy_imports_filter(should_defer_import)
        sys.set_lazy_imports("all")


def should_defer_import(importer: str | None, name: str, fromlist: tuple[str, ...] | None) -> bool:
    """Whether the module `importer` imports the module `name` lazily."""
    if importer is None:  # code that `exec` runs
        return False
    if importer.partition(".")[0] not in _LAZY_PACKAGES:
        # The filter also decides on the imports that a module itself declares lazy.
        return name in getattr(sys.modules.get(importer), "__lazy_modules__", ())
    if importer.startswith(_COMPILED_MODULE_PREFIXES):
        return False
    if "_distributor_init" in (fromlist or ()):  # loads the shared libraries of a wheel
        return False
    return not name.startswith(_SIDE_EFFECT_MODULE_PREFIXES)
