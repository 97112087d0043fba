"""Where each of Theano's modules finds its names."""

from seqlm.compat.facades import Contents, picked

_OURS = "seqlm.compat.theano"


def _aesara(*modules: str) -> list[str]:
    return [f"aesara.{module}" for module in modules]


# Modules that Aesara has under the same name.
_UNMOVED = """
    compile.builders compile.debugmode compile.io compile.mode compile.monitormode
    compile.nanguardmode compile.profiling d3viz.formatting gradient ifelse misc
    misc.frozendict misc.may_share_memory misc.ordered_set misc.safe_asarray raise_op sandbox
    sandbox.fourier sparse.sandbox sparse.sandbox.sp sparse.sandbox.sp2 tensor.blas tensor.blas_c
    tensor.blas_headers tensor.fft tensor.fourier tensor.nnet.blocksparse tensor.nnet.conv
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
    "tensor.opt": "tensor.rewriting.basic tensor.rewriting.math tensor.rewriting.shape "
    "tensor.rewriting.subtensor tensor.rewriting.elemwise tensor.basic raise_op",
    "tests.breakpoint": "breakpoint",
}

_CONFIG = picked(f"{_OURS}.settings", "config")
_OP = picked(f"{_OURS}.classes", "Op", PureOp="Op")
_TYPE = picked(f"{_OURS}.classes", "TensorType", Tensor="TensorType")
_OLD_TYPE = picked("aesara.link.c.type", "Generic generic", Type="CType")
_CLONE = picked(f"{_OURS}.compiling", "clone")
_SHAPE_OPS = picked(f"{_OURS}.tensor", "Rebroadcast")
_REWRITING = {
    **picked(f"{_OURS}.graph", "local_optimizer"),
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

_ROOT = {
    **_CONFIG,
    **_CLONE,
    **_OLD_TYPE,
    **picked(f"{_OURS}.classes", "Op"),
    **picked(f"{_OURS}.constants", __version__="version"),
    **picked(f"{_OURS}.settings", "change_flags"),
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
    "__file__": f"{_OURS}:__file__",
}

_TENSOR = Contents(
    [
        f"{_OURS}.tensor",
        *_aesara("tensor", "tensor.basic", "tensor.math", "tensor.shape", "tensor.subtensor"),
        *_aesara("tensor.type", "tensor.type_other", "tensor.elemwise", "tensor.exceptions"),
        *_aesara("tensor.var", "tensor.io", "gradient"),
    ],
    {
        **_CONFIG,
        **_OP,
        **_OLD_TYPE,
        **_TYPE,
        **picked(f"{_OURS}.compiling", _shared="shared"),
        **picked("aesara.printing", "min_informative_str pprint"),
        **picked("aesara.tensor", "sort var", abs_="abs", inv="reciprocal"),
        **picked("aesara.tensor", true_div="true_divide", int_div="floor_divide"),
        **picked("aesara.tensor.rewriting.subtensor", "advanced_subtensor advanced_subtensor1"),
        **picked("builtins", AsTensorError="NotImplementedError"),
    },
)

_NNET = Contents(
    [f"{_OURS}.nnet", *_aesara("tensor.nnet", "tensor.nnet.basic", "tensor.nnet.sigm")],
    {
        **picked("aesara.scalar", ScalarSigmoid="Sigmoid", ScalarSoftplus="Softplus"),
        **picked("aesara.scalar", scalar_sigmoid="sigmoid", scalar_softplus="softplus"),
        **picked("aesara.tensor", "sigmoid softplus"),
        **picked("aesara.tensor.inplace", "sigmoid_inplace"),
        **picked("aesara.tensor.nnet", softmax_grad="softmax_grad_legacy"),
        **picked("aesara.tensor.nnet.conv", "ConvOp"),
        **picked(f"{_OURS}.nnet", "LogSoftmax Softmax SoftmaxGrad"),
    },
)

_SCALAR = Contents(
    _aesara("scalar", "scalar.basic", "scalar.math"),
    {
        **picked("aesara.scalar", Maximum="ScalarMaximum", Minimum="ScalarMinimum", abs_="abs"),
        **picked("aesara.scalar", maximum="scalar_maximum", minimum="scalar_minimum"),
        **picked("aesara.scalar", IntDiv="FloorDivide", TrueDiv="TrueDivide"),
        **picked("aesara.graph.fg", "FunctionGraph"),
        **_OLD_TYPE,
        **_OP,
    },
)

_SPARSE = Contents(
    _aesara("sparse", "sparse.basic", "sparse.type", "sparse.sharedvar"),
    picked("aesara.sparse", SparseType="SparseTensorType", sqr="square"),
)
_LINALG = Contents(
    [f"{_OURS}.linalg", *_aesara("tensor.nlinalg", "tensor.slinalg", "sandbox.linalg")],
    picked("aesara.tensor.basic", "AllocDiag ExtractDiag"),
)

_MODULES = {
    **{name: Contents(_aesara(name)) for name in _UNMOVED.split()},
    **{name: Contents(_aesara(*sources.split())) for name, sources in _MOVED.items()},
    "compat": Contents(
        _aesara("utils"),
        {
            **picked(f"{_OURS}.constants", "PY3"),
            **picked("builtins", imap="map", izip="zip", ifilter="filter"),
            **picked("collections", "OrderedDict"),
        },
    ),
    "compat.python2x": Contents(["collections", "itertools", "functools", "builtins"]),
    "compile": Contents(
        [f"{_OURS}.compiling", *_aesara("compile", "compile.debugmode", "compile.builders")],
        {
            **_CONFIG,
            **_SHAPE_OPS,
            **picked(f"{_OURS}.compiling", "function"),
            **picked("aesara.compile", "pfunc"),
            **picked("aesara.compile.function", "function_dump"),
            **picked("aesara.graph.rewriting.utils", "is_same_graph"),
            **picked("aesara.scan.utils", "ScanProfileStats"),
            **picked("aesara.tensor.shape", "Shape Shape_i SpecifyShape shape specify_shape"),
            **picked("aesara.tensor.shape", "register_shape_c_code register_shape_i_c_code"),
        },
    ),
    "compile.function": Contents([f"{_OURS}.compiling", "aesara.compile.function"]),
    "compile.ops": Contents(
        [f"{_OURS}.compiling", *_aesara("compile.ops", "tensor.shape")], _SHAPE_OPS
    ),
    "compile.sharedvalue": Contents([f"{_OURS}.compiling", "aesara.compile.sharedvalue"]),
    "configdefaults": Contents(_aesara("configdefaults"), _CONFIG),
    "configparser": Contents([f"{_OURS}.settings", "aesara.configparser"]),
    "d3viz": Contents(_aesara("d3viz"), picked("aesara.d3viz", "d3viz")),
    "gof": Contents(
        [
            *_aesara("graph.basic", "graph.utils", "graph.fg", "graph.features", "link.basic"),
            *_aesara("graph.destroyhandler", "graph.rewriting.basic", "graph.rewriting.db"),
            *_aesara("link.c.basic", "link.c.interface", "link.c.op", "link.c.params_type"),
            *_aesara("link.c.type"),
        ],
        {
            **_OP,
            **_OLD_TYPE,
            **_REWRITING,
            **_DATABASES,
            **_FEATURES,
            **picked("aesara.link.c.op", COp="ExternalCOp"),
        },
    ),
    "gof.graph": Contents([f"{_OURS}.graph", *_aesara("graph.basic", "graph.rewriting.utils")]),
    "gof.op": Contents(
        _aesara("graph.op", "link.c.op", "link.c.interface"),
        {
            **_OP,
            **picked("aesara.graph.op", get_debug_values="get_test_values"),
            **picked("aesara.link.c.op", COp="ExternalCOp"),
        },
    ),
    "gof.opt": Contents(_aesara("graph.rewriting.basic"), _REWRITING),
    "gof.optdb": Contents(_aesara("graph.rewriting.db"), _DATABASES),
    "gof.toolbox": Contents(_aesara("graph.features"), _FEATURES),
    "gof.utils": Contents(
        _aesara("graph.utils", "utils"), picked("aesara.graph.utils", scratchpad="Scratchpad")
    ),
    "misc.pkl_utils": Contents([f"{_OURS}.pickles", "aesara.misc.pkl_utils"]),
    "printing": Contents(_aesara("printing"), picked(f"{_OURS}.compiling", "debugprint")),
    "sandbox.linalg": _LINALG,
    "sandbox.linalg.ops": _LINALG,
    "sandbox.multinomial": Contents(
        _aesara("sandbox.multinomial"),
        picked(
            "aesara.sandbox.multinomial", MultinomialWOReplacementFromUniform="ChoiceFromUniform"
        ),
    ),
    "sandbox.rng_mrg": Contents(
        _aesara("sandbox.rng_mrg"), picked(f"{_OURS}.streams", "MRG_RandomStreams")
    ),
    "scalar": _SCALAR,
    "scalar.basic": _SCALAR,
    "scan_module": Contents(
        [f"{_OURS}.loops"],
        {
            **_CLONE,
            **picked(f"{_OURS}.loops", "scan"),
            **picked("aesara.scan.checkpoints", "scan_checkpoints"),
            **picked("aesara.scan.utils", "until"),
        },
    ),
    "scan_module.scan": Contents([f"{_OURS}.loops"]),
    "scan_module.scan_views": Contents([f"{_OURS}.loops"]),
    "scan_module.scan_utils": Contents(
        _aesara("scan.utils", "scan.basic"),
        {
            **_CLONE,
            **picked("aesara.compile.builders", "infer_shape"),
            **picked("aesara.graph.basic", "equal_computations"),
        },
    ),
    "sparse": _SPARSE,
    "sparse.basic": _SPARSE,
    "sparse.sharedvar": _SPARSE,
    "sparse.type": _SPARSE,
    "tensor": _TENSOR,
    "tensor.basic": _TENSOR,
    "tensor.elemwise": Contents(_aesara("tensor.elemwise", "tensor.math"), _TYPE),
    "tensor.extra_ops": Contents(
        [f"{_OURS}.tensor", "aesara.tensor.extra_ops"],
        picked("aesara.tensor.extra_ops", RepeatOp="Repeat"),
    ),
    "tensor.inplace": Contents(
        _aesara("tensor.inplace"),
        picked(
            "aesara.tensor.inplace",
            abs__inplace="abs_inplace",
            int_div_inplace="floor_divide_inplace",
            inv_inplace="reciprocal_inplace",
            true_div_inplace="true_divide_inplace",
        ),
    ),
    "tensor.io": Contents([f"{_OURS}.tensor", "aesara.tensor.io"]),
    "tensor.nlinalg": _LINALG,
    "tensor.nnet": _NNET,
    "tensor.nnet.abstract_conv": Contents(
        _aesara("tensor.nnet.abstract_conv"),
        picked("aesara.tensor.nnet.abstract_conv", conv2d="abstract_conv2d"),
    ),
    "tensor.nnet.nnet": _NNET,
    "tensor.nnet.sigm": Contents([*_NNET.sources, "aesara.tensor.rewriting.math"], _NNET.picks),
    "tensor.raw_random": Contents(
        [f"{_OURS}.distributions", f"{_OURS}.sampling"],
        {
            **picked(f"{_OURS}.streams", RandomStreamsBase="RandomStreams"),
            **picked("aesara.tensor.random.type", "RandomStateType random_state_type"),
        },
    ),
    "tensor.shared_randomstreams": Contents(
        _aesara("tensor.random.var"),
        {
            **picked(f"{_OURS}.streams", "RandomStreams"),
            **picked("aesara.tensor.random.var", randomstate_constructor="randomgen_constructor"),
        },
    ),
    "tensor.sharedvar": Contents(_aesara("tensor.sharedvar")),
    "tensor.signal.downsample": Contents(
        _aesara("tensor.signal.pool"), picked(f"{_OURS}.nnet", "DownsampleFactorMax max_pool_2d")
    ),
    "tensor.slinalg": _LINALG,
    "tensor.subtensor": _TENSOR,
    "tensor.type": Contents(_aesara("tensor.type"), _TYPE),
    "tensor.var": _TENSOR,
    "tests": Contents(),
    "tests.unittest_tools": Contents([f"{_OURS}.testing"]),
    "version": Contents(picks=picked(f"{_OURS}.constants", "full_version short_version version")),
}

# The GPU back ends hold only what scripts ask before they use one, and what pickles name.
_NO_GPU = {
    **picked(f"{_OURS}.classes", CudaNdarrayType="TensorType", GpuArrayType="TensorType"),
    **picked(f"{_OURS}.constants", "cuda_available cuda_enabled dnn_available use"),
    **picked(f"{_OURS}.constants", "pygpu pygpu_activated"),
    **picked(f"{_OURS}.pickles", CudaNdarray_unpickler="unpickle_gpu_array"),
    **picked(f"{_OURS}.pickles", GpuArray_unpickler="unpickle_gpu_array"),
    **picked("aesara.tensor.sharedvar", CudaNdarraySharedVariable="TensorSharedVariable"),
    **picked("aesara.tensor.sharedvar", GpuArraySharedVariable="TensorSharedVariable"),
}
_GPU_MODULES = [
    f"{package}{module}"
    for package in ("gpuarray", "sandbox.cuda", "sandbox.gpuarray")
    for module in ("", ".basic_ops", ".blas", ".dnn", ".type", ".var")
]

MODULES = {
    "theano": Contents([f"{_OURS}.compiling", f"{_OURS}.loops", "aesara"], _ROOT),
    **{f"theano.{name}": contents for name, contents in _MODULES.items()},
    **{f"theano.{name}": Contents(picks=_NO_GPU) for name in _GPU_MODULES},
}
