"""What to use in the place of the names that cannot be provided."""

from fnmatch import fnmatchcase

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
