"""Numba's compiler pipelines for kernels and for subroutines.

By default, Numba optimizes and assembles each function together with all its callees, so a
subroutine is compiled once for each level of nesting. Here, only a kernel gets machine code.
"""

import functools
import logging

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager

logger = logging.getLogger("xorcube.kernels")


class _SubroutineLibrary(JITCodeLibrary):
    """Keeps its IR for callers, and leaves the execution engine nothing to assemble."""

    def _optimize_final_module(self) -> None:
        module: binding.ModuleRef = self._final_module
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = binding.Linkage.linkonce_odr
        self._shared_module = module.clone()  # callers link this copy
        # No function is exported now, so this pass removes them all.
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, self._codegen._pass_builder())


class _KernelLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=3)
        # Tiles are unrolled already, and most loops are too short to repay a remainder loop.
        options.loop_unrolling = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class SubroutineCompiler(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.library = _SubroutineLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class KernelCompiler(Compiler):
    """Runs only for a kernel that is not in the on-disk cache."""

    def define_pipelines(self) -> list[PassManager]:
        _announce_compilation()
        state = self.state
        state.library = _KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


@functools.cache
def _announce_compilation() -> None:
    # A warning is the lowest level that Python prints when logging is not configured.
    logger.warning("Compiling xorcube's kernels for this CPU. Later runs load them from a cache.")
