"""Where each of Theano's modules finds its names."""

from seqlm.compat.facades import Contents, picked
from seqlm.compat.theano.modules import gpu, machinery, tensors
from seqlm.compat.theano.modules.common import CLONE, CONFIG, OLD_TYPE, OURS, in_aesara

# Modules that Aesara has under the same name.
_UNMOVED = """
    compile.builders compile.debugmode compile.io compile.mode
    compile.nanguardmode compile.profiling d3viz.formatting gradient ifelse misc
    misc.frozendict misc.may_share_memory misc.ordered_set misc.safe_asarray raise_op sandbox
    sandbox.fourier sparse.sandbox sparse.sandbox.sp sparse.sandbox.sp2 tensor.blas tensor.blas_c
    tensor.blas_headers tensor.fft tensor.fourier tensor.nnet.blocksparse
    tensor.nnet.conv3d2d tensor.nnet.corr tensor.nnet.corr3d tensor.nnet.ctc
    tensor.nnet.neighbours tensor.signal tensor.signal.conv tensor.signal.pool tensor.sort
    tensor.type_other tensor.utils tensor.xlogx typed_list typed_list.basic typed_list.type updates
"""

# Modules that Aesara renamed, split or merged.
_MOVED = {
    "compile.function_module": "compile.function.types",
    "compile.pfunc": "compile.function.pfunc",
    "d3viz.d3viz": "d3viz.d3viz",
    "gof.cc": "link.c.basic",
    "gof.cmodule": "link.c.cmodule",
    "gof.compiledir": "compile.compiledir",
    "gof.destroyhandler": "graph.destroyhandler",
    "gof.fg": "graph.fg",
    "gof.link": "link.basic link.utils",
    "gof.null_type": "graph.null_type",
    "gof.params_type": "link.c.params_type",
    "gof.sched": "graph.sched",
    "gof.type": "graph.type link.c.type",
    "gof.vm": "link.vm",
    "sandbox.blocksparse": "tensor.nnet.blocksparse",
    "sandbox.neighbours": "tensor.nnet.neighbours",
    "sandbox.softsign": "tensor.nnet.basic",
    "scalar.basic_scipy": "scalar.math",
    "scalar.sharedvar": "scalar.sharedvar",
    "scan_module.scan_checkpoints": "scan.checkpoints",
    "scan_module.scan_op": "scan.op",
    "scan_module.scan_opt": "scan.rewriting",
    "tensor.nnet.bn": "tensor.nnet.batchnorm",
    "tensor.nnet.opt": "tensor.nnet.rewriting",
    "tests.breakpoint": "breakpoint",
}

_ROOT = {
    **CONFIG,
    **CLONE,
    **OLD_TYPE,
    **picked(f"{OURS}.classes", "Op"),
    **picked(f"{OURS}.constants", __version__="version"),
    **picked(f"{OURS}.settings", "change_flags"),
    **picked("aesara.compile", "SymbolicInput SymbolicOutput"),
    **picked("aesara.compile.builders", "OpFromGraph"),
    **picked("aesara.graph.basic", "Apply Constant"),
    **picked("aesara.graph.fg", "FunctionGraph"),
    **picked("aesara.graph.utils", "InconsistencyError"),
    **picked("aesara.link.basic", "Container Linker LocalLinker PerformLinker"),
    **picked("aesara.link.c.basic", "CLinker DualLinker OpWiseCLinker"),
    **picked("aesara.link.c.op", "OpenMPOp"),
    **picked("aesara.misc.safe_asarray", "_asarray"),
    **picked("aesara.scan.checkpoints", "scan_checkpoints"),
    **picked("aesara.sparse", "sparse_grad"),
    **picked("aesara.tensor", "dot"),
    **picked("theano.gof", "opt toolbox utils"),
    "__file__": f"{OURS}:__file__",
}

_MODULES = {
    **{name: Contents(in_aesara(name)) for name in _UNMOVED.split()},
    **{name: Contents(in_aesara(*sources.split())) for name, sources in _MOVED.items()},
    **gpu.MODULES,
    **machinery.MODULES,
    **tensors.MODULES,
}

MODULES = {
    "theano": Contents([f"{OURS}.compiling", f"{OURS}.loops", "aesara"], _ROOT),
    **{f"theano.{name}": contents for name, contents in _MODULES.items()},
}
