"""The GPU back ends, all of whose modules hold the same names."""

from seqlm.compat.facades import Contents, picked
from seqlm.compat.theano.modules.common import CONFIG, OURS

_PACKAGES = "gpuarray", "sandbox.cuda", "sandbox.gpuarray"
_PARTS = """
    basic_ops blas blocksparse dnn elemwise extra_ops fft fftconv fp16_help linalg multinomial
    neighbours nnet nvcc_compiler opt opt_util pool reduction rng_curand rng_mrg sort subtensor
    type var
"""
_TRANSFERS = """
    as_cuda_ndarray_variable as_gpuarray_variable gpu_contiguous gpu_from_host host_from_gpu
"""

_NO_GPU = Contents(
    [f"{OURS}.gpu"],
    {
        **CONFIG,
        **picked(f"{OURS}.constants", "cuda_available cuda_enabled dnn_available use"),
        **picked(f"{OURS}.constants", "pygpu pygpu_activated", dnn_present="dnn_available"),
        **picked(f"{OURS}.constants", pycuda_available="cuda_available"),
        **picked(f"{OURS}.constants", is_nvcc_available="dnn_available"),
        **picked(f"{OURS}.pickles", CudaNdarray_unpickler="unpickle_gpu_array"),
        **picked(f"{OURS}.pickles", GpuArray_unpickler="unpickle_gpu_array"),
        **picked("aesara.tensor", "fcol fmatrix frow fscalar ftensor3 ftensor4 fvector"),
        **picked(f"{OURS}.gpu", GpuArraySharedVariable="CudaNdarraySharedVariable"),
        **picked("builtins", list_contexts="list"),
        **picked(f"{OURS}.compiling", float32_shared_constructor="shared"),
        **picked(f"{OURS}.compiling", shared_constructor="shared"),
        **picked(f"{OURS}.gpu", op_lifter="register_opt", register_opt2="register_opt"),
        **picked(f"{OURS}.gpu", **dict.fromkeys(_TRANSFERS.split(), "stay_on_the_cpu")),
    },
    last_resort=f"{OURS}.gpu",
)

MODULES = {
    **dict.fromkeys([*_PACKAGES, "misc.pycuda_init"], _NO_GPU),
    **{f"{package}.{part}": _NO_GPU for package in _PACKAGES for part in _PARTS.split()},
}
