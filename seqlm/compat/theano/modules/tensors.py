"""The modules of Ops: `tensor`, `scalar`, `sparse` and `sandbox`."""

from seqlm.compat.facades import Contents, picked
from seqlm.compat.theano.modules.common import CONFIG, OLD_TYPE, OP, OURS, TYPE, in_aesara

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
    | picked(f"{OURS}.constants", "enable_sparse"),
)
_LINALG = Contents(
    [f"{OURS}.linalg", *in_aesara("tensor.nlinalg", "tensor.slinalg", "sandbox.linalg")],
    picked("aesara.tensor.basic", "AllocDiag ExtractDiag"),
)
_REWRITES = "basic", "math", "shape", "subtensor", "elemwise"


MODULES = {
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
