"""The modules that hold, loop over, compile and save graphs."""

from seqlm.compat.facades import Contents, picked
from seqlm.compat.theano.modules.common import CLONE, CONFIG, OLD_TYPE, OP, OURS, in_aesara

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


MODULES = {
    "compat": Contents(
        in_aesara("utils"),
        {
            **picked(f"{OURS}.constants", "PY3"),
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
        | picked(f"{OURS}.constants", "local_bitwidth", python_int_bitwidth="local_bitwidth"),
    ),
    "configparser": Contents([f"{OURS}.settings", "aesara.configparser"]),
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
    "tests.unittest_tools": Contents([f"{OURS}.testing"]),
    "version": Contents(picks=picked(f"{OURS}.constants", "full_version short_version version")),
}
