"""Where each of Theano's modules finds its names, and what to use for those that are gone."""

from fnmatch import fnmatchcase

from seqlm.compat.facades import Contents, picked

OURS = "seqlm.compat.theano"

# Names that several modules had.
CONFIG = picked(f"{OURS}.settings", "config")
OP = picked(f"{OURS}.classes", "Op", PureOp="Op")
TYPE = picked(f"{OURS}.classes", "TensorType", Tensor="TensorType")
OLD_TYPE = picked("aesara.link.c.type", "Generic generic", Type="CType")
CLONE = picked(f"{OURS}.compiling", "clone")


def in_aesara(*modules: str) -> list[str]:
    return [f"aesara.{module}" for module in modules]


# The modules of Ops: `tensor`, `scalar`, `sparse` and `sandbox`.

_TENSOR = Contents(
    [
        f"{OURS}.tensor",
        *in_aesara("tensor", "tensor.basic", "tensor.math", "tensor.shape", "tensor.subtensor"),
        *in_aesara("tensor.type", "tensor.type_other", "tensor.elemwise", "tensor.exceptions"),
        *in_aesara("tensor.var", "tensor.io", "gradient"),
    ],
    {
        **CONFIG,
        **OP,
        **OLD_TYPE,
        **TYPE,
        **picked(f"{OURS}.classes", "TensorVariable"),
        **picked(f"{OURS}.compiling", _shared="shared"),
        **picked("aesara.printing", "min_informative_str pprint"),
        **picked("aesara.tensor", "sort var", abs_="abs", inv="reciprocal"),
        **picked("aesara.tensor", true_div="true_divide", int_div="floor_divide"),
        **picked("aesara.tensor.rewriting.subtensor", "advanced_subtensor advanced_subtensor1"),
        **picked("builtins", AsTensorError="NotImplementedError"),
    },
)

_NNET = Contents(
    [f"{OURS}.nnet", *in_aesara("tensor.nnet", "tensor.nnet.basic", "tensor.nnet.sigm")],
    {
        **picked("aesara.scalar", ScalarSigmoid="Sigmoid", ScalarSoftplus="Softplus"),
        **picked("aesara.scalar", scalar_sigmoid="sigmoid", scalar_softplus="softplus"),
        **picked("aesara.tensor", "sigmoid softplus"),
        **picked("aesara.tensor.inplace", "sigmoid_inplace"),
        **picked("aesara.tensor.nnet", softmax_grad="softmax_grad_legacy"),
        **picked("aesara.tensor.nnet.conv", "ConvOp"),
        **picked(f"{OURS}.nnet", "LogSoftmax Softmax SoftmaxGrad"),
    },
)

_SCALAR = Contents(
    in_aesara("scalar", "scalar.basic", "scalar.math"),
    {
        **picked("aesara.scalar", Maximum="ScalarMaximum", Minimum="ScalarMinimum", abs_="abs"),
        **picked("aesara.scalar", maximum="scalar_maximum", minimum="scalar_minimum"),
        **picked("aesara.scalar", IntDiv="FloorDivide", TrueDiv="TrueDivide"),
        **picked("aesara.graph.fg", "FunctionGraph"),
        **OLD_TYPE,
        **OP,
    },
)

_SPARSE = Contents(
    in_aesara("sparse", "sparse.basic", "sparse.type", "sparse.sharedvar"),
    picked("aesara.sparse", SparseType="SparseTensorType", sqr="square")
    | picked(f"{OURS}.utilities", "enable_sparse"),
)
_LINALG = Contents(
    in_aesara("tensor.nlinalg", "tensor.slinalg", "sandbox.linalg"),
    picked(f"{OURS}.tensor", "Solve alloc_diag diag extract_diag")
    | picked("aesara.tensor.basic", "AllocDiag ExtractDiag"),
)
_REWRITES = "basic", "math", "shape", "subtensor", "elemwise"

_OF_OPS = {
    "sandbox.linalg": _LINALG,
    "sandbox.linalg.ops": _LINALG,
    "sandbox.multinomial": Contents(
        in_aesara("sandbox.multinomial"),
        picked(
            "aesara.sandbox.multinomial", MultinomialWOReplacementFromUniform="ChoiceFromUniform"
        ),
    ),
    "sandbox.rng_mrg": Contents(
        in_aesara("sandbox.rng_mrg"), picked(f"{OURS}.streams", "MRG_RandomStreams")
    ),
    "scalar": _SCALAR,
    "scalar.basic": _SCALAR,
    "sparse": _SPARSE,
    "sparse.basic": _SPARSE,
    "sparse.sharedvar": _SPARSE,
    "sparse.type": _SPARSE,
    "tensor": _TENSOR,
    "tensor.basic": _TENSOR,
    "tensor.elemwise": Contents(in_aesara("tensor.elemwise", "tensor.math"), TYPE),
    "tensor.extra_ops": Contents(
        [f"{OURS}.tensor", "aesara.tensor.extra_ops"],
        picked("aesara.tensor.extra_ops", RepeatOp="Repeat"),
    ),
    "tensor.inplace": Contents(
        in_aesara("tensor.inplace"),
        picked(
            "aesara.tensor.inplace",
            abs__inplace="abs_inplace",
            int_div_inplace="floor_divide_inplace",
            inv_inplace="reciprocal_inplace",
            true_div_inplace="true_divide_inplace",
        ),
    ),
    "tensor.io": Contents([f"{OURS}.tensor", "aesara.tensor.io"]),
    "tensor.nlinalg": _LINALG,
    "tensor.nnet": _NNET,
    "tensor.nnet.abstract_conv": Contents(
        in_aesara("tensor.nnet.abstract_conv"),
        picked("aesara.tensor.nnet.abstract_conv", conv2d="abstract_conv2d"),
    ),
    "tensor.nnet.conv": Contents(
        in_aesara("tensor.nnet.conv"), picked(f"{OURS}.convolution", "conv2d")
    ),
    "tensor.nnet.nnet": _NNET,
    "tensor.nnet.sigm": Contents([*_NNET.sources, "aesara.tensor.rewriting.math"], _NNET.picks),
    "tensor.opt": Contents(
        [
            *in_aesara(*(f"tensor.rewriting.{part}" for part in _REWRITES)),
            *in_aesara("tensor.basic", "raise_op"),
        ],
        picked("aesara.raise_op", assert_="assert_op"),
    ),
    "tensor.raw_random": Contents(
        [f"{OURS}.distributions", f"{OURS}.sampling"],
        {
            **picked(f"{OURS}.streams", RandomStreamsBase="RandomStreams"),
            **picked("aesara.tensor.random.type", "RandomStateType random_state_type"),
        },
    ),
    "tensor.shared_randomstreams": Contents(
        in_aesara("tensor.random.var"),
        {
            **picked(f"{OURS}.streams", "RandomStreams"),
            **picked("aesara.tensor.random.var", randomstate_constructor="randomgen_constructor"),
        },
    ),
    "tensor.sharedvar": Contents(in_aesara("tensor.sharedvar")),
    "tensor.signal.downsample": Contents(
        in_aesara("tensor.signal.pool"), picked(f"{OURS}.nnet", "DownsampleFactorMax max_pool_2d")
    ),
    "tensor.slinalg": _LINALG,
    "tensor.subtensor": _TENSOR,
    "tensor.type": Contents(in_aesara("tensor.type"), TYPE),
    "tensor.var": _TENSOR,
}

# The modules that hold, loop over, compile and save graphs.

_SHAPE_OPS = picked(f"{OURS}.tensor", "Rebroadcast")
_REWRITING = {
    **picked(f"{OURS}.graph", "local_optimizer"),
    **picked(
        "aesara.graph.rewriting.basic",
        CheckStackTraceOptimization="CheckStackTraceRewriter",
        EquilibriumOptimizer="EquilibriumGraphRewriter",
        LocalOptGroup="SequentialNodeRewriter",
        NavigatorOptimizer="NodeProcessingGraphRewriter",
        OpKeyOptimizer="OpKeyGraphRewriter",
        OpRemove="RemovalNodeRewriter",
        OpSub="SubstitutionNodeRewriter",
        Optimizer="GraphRewriter",
        PatternSub="PatternNodeRewriter",
        SeqOptimizer="SequentialGraphRewriter",
        TopoOptimizer="WalkingGraphRewriter",
        inplace_optimizer="inplace_graph_rewriter",
        optimizer="graph_rewriter",
    ),
}
_DATABASES = picked("aesara.graph.rewriting.db", DB="RewriteDatabase", Query="RewriteDatabaseQuery")
_FEATURES = picked(
    "aesara.graph.features", ReplacementDidntRemovedError="ReplacementDidNotRemoveError"
)

_OF_GRAPHS = {
    "compat": Contents(
        in_aesara("utils"),
        {
            **picked(f"{OURS}.utilities", "PY3"),
            **picked("builtins", imap="map", izip="zip", ifilter="filter"),
            **picked("collections", "OrderedDict"),
            **picked("io", "BytesIO"),
        },
    ),
    "compat.python2x": Contents(["collections", "itertools", "functools", "builtins"]),
    "compat.six": Contents(["six"]),
    "compat.six.moves": Contents(["six.moves"]),
    "compile": Contents(
        [f"{OURS}.compiling", *in_aesara("compile", "compile.debugmode", "compile.builders")],
        {
            **CONFIG,
            **_SHAPE_OPS,
            **picked(f"{OURS}.compiling", "function"),
            **picked(f"{OURS}.debugging", "MonitorMode"),
            **picked("aesara.compile", "pfunc"),
            **picked("aesara.compile.function", "function_dump"),
            **picked("aesara.graph.rewriting.utils", "is_same_graph"),
            **picked("aesara.scan.utils", "ScanProfileStats"),
            **picked("aesara.tensor.shape", "Shape Shape_i SpecifyShape shape specify_shape"),
            **picked("aesara.tensor.shape", "register_shape_c_code register_shape_i_c_code"),
        },
    ),
    "compile.function": Contents([f"{OURS}.compiling", "aesara.compile.function"]),
    "compile.monitormode": Contents([f"{OURS}.debugging"]),
    "compile.ops": Contents(
        [f"{OURS}.compiling", *in_aesara("compile.ops", "tensor.shape")],
        _SHAPE_OPS | picked("aesara.tensor", expandable_types="TensorType"),
    ),
    "compile.profilemode": Contents(picks=picked(f"{OURS}.compiling", "ProfileMode")),
    "compile.sharedvalue": Contents([f"{OURS}.compiling", "aesara.compile.sharedvalue"]),
    "configdefaults": Contents(
        in_aesara("configdefaults"),
        CONFIG
        | picked(f"{OURS}.utilities", "local_bitwidth", python_int_bitwidth="local_bitwidth"),
    ),
    "configparser": Contents(
        [f"{OURS}.settings", "aesara.configparser"], picked(f"{OURS}.settings", "_config_var_list")
    ),
    "d3viz": Contents(in_aesara("d3viz"), picked("aesara.d3viz", "d3viz")),
    "gof": Contents(
        [
            *in_aesara("graph.basic", "graph.utils", "graph.fg", "graph.features", "link.basic"),
            *in_aesara("graph.destroyhandler", "graph.rewriting.basic", "graph.rewriting.db"),
            *in_aesara("link.c.basic", "link.c.interface", "link.c.op", "link.c.params_type"),
            *in_aesara("link.c.type"),
        ],
        {
            **OP,
            **OLD_TYPE,
            **_REWRITING,
            **_DATABASES,
            **_FEATURES,
            **picked("aesara.link.c.op", COp="ExternalCOp"),
            **picked("aesara.graph.utils", "MissingInputError"),
        },
    ),
    "gof.compilelock": Contents(
        in_aesara("compile.compilelock"), picked(f"{OURS}.utilities", "get_lock release_lock")
    ),
    "gof.graph": Contents([f"{OURS}.graph", *in_aesara("graph.basic", "graph.rewriting.utils")]),
    "gof.op": Contents(
        in_aesara("graph.op", "link.c.op", "link.c.interface"),
        {
            **OP,
            **picked(f"{OURS}.utilities", "debug_assert"),
            **picked("aesara.graph.op", get_debug_values="get_test_values"),
            **picked("aesara.graph.op", debug_error_message="missing_test_message"),
            **picked("aesara.link.c.op", COp="ExternalCOp"),
        },
    ),
    "gof.opt": Contents(in_aesara("graph.rewriting.basic"), _REWRITING),
    "gof.optdb": Contents(in_aesara("graph.rewriting.db"), _DATABASES),
    "gof.toolbox": Contents(in_aesara("graph.features"), _FEATURES),
    "gof.utils": Contents(
        in_aesara("graph.utils", "utils"), picked("aesara.graph.utils", scratchpad="Scratchpad")
    ),
    "misc.pkl_utils": Contents([f"{OURS}.pickles", "aesara.misc.pkl_utils"]),
    "misc.strutil": Contents(picks=picked(f"{OURS}.utilities", "render_string")),
    "printing": Contents(in_aesara("printing"), picked(f"{OURS}.compiling", "debugprint")),
    "scan_module": Contents(
        [f"{OURS}.loops"],
        {
            **CLONE,
            **picked(f"{OURS}.loops", "scan"),
            **picked("aesara.scan.checkpoints", "scan_checkpoints"),
            **picked("aesara.scan.utils", "until"),
        },
    ),
    "scan_module.scan": Contents([f"{OURS}.loops"]),
    "scan_module.scan_views": Contents([f"{OURS}.loops"]),
    "scan_module.scan_utils": Contents(
        in_aesara("scan.utils", "scan.basic"),
        {
            **CLONE,
            **picked("aesara.compile.builders", "infer_shape"),
            **picked("aesara.graph.basic", "equal_computations"),
        },
    ),
    "tests": Contents(),
    "tests.unittest_tools": Contents(
        picks=picked(f"{OURS}.utilities", "assert_allclose fetch_seed seed_rng verify_grad")
    ),
    "version": Contents(picks=picked(f"{OURS}.utilities", "full_version short_version version")),
}

# The GPU back ends, all of whose modules hold the same names.

_PACKAGES = "gpuarray", "sandbox.cuda", "sandbox.gpuarray"
_PARTS = """
    basic_ops blas blocksparse dnn elemwise extra_ops fft fftconv fp16_help linalg multinomial
    neighbours nnet nvcc_compiler opt opt_util pool reduction rng_curand rng_mrg sort subtensor
    type var
"""
_TRANSFERS = """
    as_cuda_ndarray_variable as_gpuarray_variable gpu_contiguous gpu_from_host host_from_gpu
"""

_NO_GPU = Contents(
    [f"{OURS}.gpu"],
    {
        **CONFIG,
        **picked(f"{OURS}.gpu", "cuda_available cuda_enabled dnn_available use"),
        **picked(f"{OURS}.gpu", "pygpu pygpu_activated", dnn_present="dnn_available"),
        **picked(f"{OURS}.gpu", pycuda_available="cuda_available"),
        **picked(f"{OURS}.gpu", is_nvcc_available="dnn_available"),
        **picked(f"{OURS}.pickles", CudaNdarray_unpickler="unpickle_gpu_array"),
        **picked(f"{OURS}.pickles", GpuArray_unpickler="unpickle_gpu_array"),
        **picked("aesara.tensor", "fcol fmatrix frow fscalar ftensor3 ftensor4 fvector"),
        **picked(f"{OURS}.gpu", GpuArraySharedVariable="CudaNdarraySharedVariable"),
        **picked("builtins", list_contexts="list"),
        **picked(f"{OURS}.compiling", float32_shared_constructor="shared"),
        **picked(f"{OURS}.compiling", shared_constructor="shared"),
        **picked(f"{OURS}.gpu", op_lifter="register_opt", register_opt2="register_opt"),
        **picked(f"{OURS}.gpu", register_inplace="register_opt", inplace_allocempty="register_opt"),
        **picked(f"{OURS}.gpu", alpha_merge="register_opt", output_merge="register_opt"),
        **picked(f"{OURS}.gpu", **dict.fromkeys(_TRANSFERS.split(), "stay_on_the_cpu")),
    },
    last_resort=f"{OURS}.gpu",
)

_OF_THE_GPU = {
    **dict.fromkeys([*_PACKAGES, "misc.pycuda_init"], _NO_GPU),
    **{f"{package}.{part}": _NO_GPU for package in _PACKAGES for part in _PARTS.split()},
}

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
    **picked(f"{OURS}.utilities", __version__="version"),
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
    "theano": "theano",
    "__file__": f"{OURS}:__file__",
}

_MODULES = {
    **{name: Contents(in_aesara(name)) for name in _UNMOVED.split()},
    **{name: Contents(in_aesara(*sources.split())) for name, sources in _MOVED.items()},
    **_OF_THE_GPU,
    **_OF_GRAPHS,
    **_OF_OPS,
}

MODULES = {
    "theano": Contents([f"{OURS}.compiling", f"{OURS}.loops", "aesara"], _ROOT),
    **{f"theano.{name}": contents for name, contents in _MODULES.items()},
}

# What to use in the place of a name that cannot be provided.

_CONVOLUTION = "use theano.tensor.nnet.conv2d or conv3d"
_GPU = "this runs on the CPU, where plain theano.tensor variables and functions serve"

# The first pattern that matches the dotted name is used.
_ADVICE = {
    "*.dnn_conv3d *.dnn_grad* *.GpuDnnConv* *.GpuCorr* *.fftconv": _CONVOLUTION,
    "*.conv3D *.Conv3D *.ConvGrad3D *.ConvTransp3D theano.sandbox.conv": _CONVOLUTION,
    "*.dnn_batch_normalization*": "use theano.tensor.nnet.bn",
    "*.CURAND*": "use theano.sandbox.rng_mrg.MRG_RandomStreams",
    "*[Gg]pu* *[Cc]uda* *.f_compute": _GPU,
    "*.Module *.Method *.Member": "use shared variables and theano.function",
    "*.test theano.tests.*": "Theano's tests are not included; use pytest and numpy.testing",
    "*.Tile": "use theano.tensor.tile",
    "*[Bb]oolean* *.BaseAdvanced*": "index with the mask itself, as in x[mask]",
    "*.QRIncomplete": "use theano.tensor.nlinalg.qr(a, mode='r')",
    "*.CholeskyGrad": "use theano.grad of theano.tensor.slinalg.cholesky",
    "*.psd *.hint* *.Hint*": "hints are gone; use theano.tensor.slinalg.cholesky and solve",
    "*.Raise": "use theano.tensor.opt.Assert",
    "*.map_variables": "use theano.clone(output, replace=...)",
    "*.object2": "use `object`, with `__props__` in an Op",
    "*.has_handlers": "use logging.Logger.hasHandlers",
    "*.decode*": "use bytes.decode",
    "theano.sandbox.scan*": "use theano.scan",
    "theano.configparser.*": "use theano.config, or aesara.configparser",
    "theano.gof.*": "Aesara reworked its internals; use aesara.graph and aesara.link",
}


def advice(name: str) -> str:
    for patterns, text in _ADVICE.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return text
    successor = name.rpartition(".")[0].replace("theano", "aesara", 1)
    return f"Aesara has no such name; check the spelling, or use what {successor} has"
