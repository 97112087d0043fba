"""How a graph runs: it is lowered once to a program of primitives, which a back end then runs.

Aesara graph -> `rewrites` -> `lowering` -> `program` -> `trimming` -> `cpu` | `reference` | XLA
"""

from seqlm.engine.runtime.linker import Mode, ProgramLinker

REFERENCE = Mode(ProgramLinker(reference=True), "fast_run")
"""A mode that runs the program on plain NumPy, without the passes of the CPU back end."""

__all__ = ["REFERENCE", "Mode", "ProgramLinker"]
