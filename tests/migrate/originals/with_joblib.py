"""The same arrays in each layout of whichever joblib is installed: 0.9.4 or a current one."""

import common  # noqa: F401
import joblib
import numpy as np

grid = np.arange(6, dtype="float32").reshape(2, 3)
value = {
    "W": grid,
    "turned": grid.T,
    "more": [np.array([1, 2], ">i2"), np.array([-grid, None], "O")],
}
if joblib.__version__.startswith("0.9"):
    joblib.dump(value, "../joblib/old.pkl")
    joblib.dump(value, "../joblib/old-whole.pkl", compress=3)
    joblib.dump(value, "../joblib/old-parts.pkl", compress=3, cache_size=0)
else:
    for method in ("", "zlib", "gzip", "bz2", "lzma", "xz", "lz4"):
        joblib.dump(
            value, f"../joblib/new.{method or 'pkl'}", compress=(method, 3) if method else 0
        )
