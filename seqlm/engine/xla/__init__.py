"""Run Aesara graphs on JAX's devices. Nothing here loads until a variable is placed on one.

XLA compiles for fixed shapes. So an axis whose length varies is padded to one of a few lengths,
and every lowering carries the true length along (`values`), which makes the padding invisible to
any graph, masked or not.
"""
