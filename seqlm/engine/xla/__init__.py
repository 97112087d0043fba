"""The JAX back end. Nothing here loads until a variable is placed on a device.

XLA compiles for fixed shapes. So an axis whose length varies is padded to one of a few lengths,
and every rule carries the true size along (`padding`), which makes the padding invisible to any
graph, masked or not.

`linker` cuts a program into `stages`. For those on a device, `tracing` applies the rules of the
primitives (`arithmetic`, `shaping`, `loops`) and of the Ops that the CPU has `kernels` for.
"""
