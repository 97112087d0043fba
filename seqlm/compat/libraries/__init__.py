"""The NumPy, h5py and standard library that old code was written for, in either Python."""

from functools import partial

from seqlm.compat.libraries import h5py2, numpy1, pickling
from seqlm.compat.views import Changes

CHANGES: dict[str, Changes] = {
    "h5py": h5py2.changes,
    "multiprocessing": lambda m: {"set_start_method": partial(m.set_start_method, force=True)},
    "numpy": numpy1.changes,
    "numpy.lib": lambda _: {"pad": numpy1.np.pad},
    "numpy.random": numpy1.changes_of_random,
    "pickle": lambda _: pickling.NAMES,
    "six": lambda _: {},  # these two lead to other modules
    "six.moves": lambda _: {},
}
