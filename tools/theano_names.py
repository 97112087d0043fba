"""List the public names of the real Theano, for `compat_table.py`. Run it where Theano 1.0.5 is.

    python tools/theano_names.py > tests/compat/data/theano-1.0.5-names.txt

A line is a module, a name, and the named parameters if it is a function or a class. A package's
public names are all of Theano's objects in it; a module's are those that it defines. Graph
rewrites are left out: scripts name them by strings.
"""

import importlib
import inspect
import re
from typing import Any, Iterator  # noqa: UP035 (Theano needs an old Python)

import theano

MODULES = """
    theano theano.compile theano.compile.debugmode theano.compile.io theano.compile.mode
    theano.compile.nanguardmode theano.compile.ops theano.compile.sharedvalue theano.configparser
    theano.d3viz theano.gof theano.gof.graph theano.gof.op theano.gof.utils theano.gradient
    theano.ifelse theano.misc.pkl_utils theano.printing theano.sandbox.linalg
    theano.sandbox.multinomial theano.sandbox.rng_mrg theano.scalar theano.scan_module
    theano.scan_module.scan_utils theano.sparse theano.tensor theano.tensor.elemwise
    theano.tensor.extra_ops theano.tensor.fft theano.tensor.inplace theano.tensor.nlinalg
    theano.tensor.nnet theano.tensor.nnet.abstract_conv theano.tensor.nnet.blocksparse
    theano.tensor.nnet.bn theano.tensor.nnet.conv theano.tensor.nnet.conv3d2d
    theano.tensor.nnet.corr theano.tensor.nnet.ctc theano.tensor.nnet.neighbours
    theano.tensor.raw_random theano.tensor.shared_randomstreams theano.tensor.sharedvar
    theano.tensor.signal.conv theano.tensor.signal.pool theano.tensor.slinalg theano.tensor.sort
    theano.tensor.xlogx theano.typed_list theano.updates
"""


def public_names(module: Any) -> Iterator[str]:
    source = inspect.getsource(module)
    for name, value in sorted(vars(module).items()):
        rewrite = isinstance(value, (theano.gof.Optimizer, theano.gof.LocalOptimizer))
        theanos = str(getattr(value, "__module__", "")).startswith("theano")
        defined = re.search(rf"^(def {name}\b|class {name}\b|{name} *=)", source, re.MULTILINE)
        if theanos and not rewrite and name[0] != "_" and (defined or hasattr(module, "__path__")):
            yield name


def parameters(value: Any) -> Iterator[str]:
    if inspect.isclass(value):
        value = value.__init__
    if inspect.isfunction(value):
        for name, parameter in inspect.signature(value).parameters.items():
            if parameter.kind == parameter.POSITIONAL_OR_KEYWORD and name != "self":
                yield name + ("" if parameter.default is parameter.empty else "=")


if __name__ == "__main__":
    for path in MODULES.split():
        module = importlib.import_module(path)
        for name in public_names(module):
            print(path, name, *parameters(getattr(module, name)))
