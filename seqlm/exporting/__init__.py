"""From a compiled function to ONNX, PyTorch or JAX. `seqlm.export` is its interface."""
