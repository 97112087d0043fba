"""The NumPy, h5py and standard library that old code was written for, in either Python."""

from functools import partial

from seqlm.compat.libraries import h5py2, numpy1, others, pickling, scalars
from seqlm.compat.views import Changes

CHANGES: dict[str, Changes] = {
    "h5py": h5py2.changes,
    "math": scalars.changes_of_math,
    "multiprocessing": lambda m: {"set_start_method": partial(m.set_start_method, force=True)},
    "numpy": numpy1.changes,
    "numpy.lib": lambda _: {"pad": numpy1.np.pad},
    "numpy.random": numpy1.changes_of_random,
    "pickle": lambda _: pickling.NAMES,
    "scipy.misc": others.changes_of_scipy_misc,
    "yaml": others.changes_of_yaml,
    # These lead to other modules.
    "scipy": lambda _: {},
    "six": lambda _: {},
    "six.moves": lambda _: {},
    "theanolm.backend.probfunctions": lambda _: {},
}
