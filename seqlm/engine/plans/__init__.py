"""Run a user's own graph on the kernels, with no compiler run for that graph.

`loops` traces a `scan`'s step into a plan, `fusion` makes one pass of neighbouring element-wise
Ops, and `shortcuts` does the other large Ops. Each may decline a call, and then the Op runs as it
would have, and raises its own errors.
"""
