"""The NumPy, h5py and standard library that old code was written for, in either Python."""

from functools import partial

from seqlm.compat.libraries import (
    draws,
    h5py2,
    matplotlib2,
    networkx2,
    numpy1,
    patterns,
    pickling,
    promotion,
    scalars,
    scipy0,
    scopes,
    standard,
    testing,
    text,
)
from seqlm.compat.views import Changes

BUILTINS: dict[str, object] = {
    **promotion.BUILTINS,
    **scopes.BUILTINS,
    "open": text.ignoring_u(open),
}

CHANGES: dict[str, Changes] = {
    "PIL.Image": lambda m: {"ANTIALIAS": m.LANCZOS},
    "_pickle": lambda _: pickling.NAMES,
    "codecs": text.changes,
    "imp": standard.changes_of_imp,
    "io": text.changes,
    "random": draws.changes,
    "re": patterns.changes,
    "scipy.linalg": lambda m: {"pinv2": m.pinv},
    "scipy.stats": lambda m: {"mode": partial(m.mode, keepdims=True)},
    "h5py": h5py2.changes,
    "math": scalars.changes_of_math,
    "matplotlib.cm": matplotlib2.changes,
    "matplotlib.pyplot": matplotlib2.changes,
    "matplotlib.style": matplotlib2.changes_of_style,
    "multiprocessing": lambda m: {"set_start_method": partial(m.set_start_method, force=True)},
    "networkx": networkx2.changes,
    "numpy": numpy1.changes,
    "numpy.lib": lambda _: {"pad": numpy1.np.pad},
    "numpy.random": numpy1.changes_of_random,
    "numpy.testing": lambda _: {"Tester": testing.Tester},
    "operator": lambda _: promotion.OPERATORS,
    "pickle": lambda _: pickling.NAMES,
    "scipy": scipy0.changes,
    "scipy.misc": scipy0.changes_of_misc,
    "scipy.signal": scipy0.changes_of_signal,
    # Unlike the old default, this loader calls nothing that a file names.
    "yaml": lambda m: {"load": lambda stream, Loader=m.FullLoader: m.load(stream, Loader)},
    # These lead to other modules.
    "PIL": lambda _: {},
    "matplotlib": lambda _: {},
    "six": lambda _: {},
    "six.moves": lambda _: {},
    "theanolm.backend.probfunctions": lambda _: {},
}
