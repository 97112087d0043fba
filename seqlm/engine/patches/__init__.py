"""The faults of Aesara, which is no longer maintained, and what seqlm does about each.

`patching` has the tables. `loading` and `numpy2` act while Aesara's modules load, and import none
of it. The modules in `AFTER_LOADING` patch the loaded Aesara as they are imported.
"""

AFTER_LOADING = ("threads", "compile_time", "values", "guards", "gradients", "loops", "rewrites")
