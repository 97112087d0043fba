"""The GPU back ends, all of whose modules hold the same names."""

from seqlm.compat.facades import Contents, picked
from seqlm.compat.theano.modules.common import OURS

ABSENT_NAMES = """
    CURAND_RandomStreams CudaNdarray CudaNdarrayVariable GpuAlloc GpuArrayVariable GpuContiguous
    GpuCorr3dMM GpuCorrMM GpuCorrMM_gradInputs GpuCorrMM_gradWeights GpuDimShuffle GpuDnnConv
    GpuDnnConvDesc GpuDnnConvGradI GpuDnnConvGradW GpuDnnPool GpuDnnSoftmax GpuElemwise GpuFromHost
    GpuKernelBase GpuOp HostFromGpu dnn_batch_normalization_test dnn_batch_normalization_train
    dnn_conv3d dnn_gradinput dnn_gradweight get_context gpu_alloc gpu_alloc_empty
    infer_context_name mem_info
"""
_TRANSFERS = """
    as_cuda_ndarray_variable as_gpuarray_variable gpu_contiguous gpu_from_host host_from_gpu
"""

_NO_GPU = {
    **picked(f"{OURS}.classes", CudaNdarrayType="TensorType", GpuArrayType="TensorType"),
    **picked(f"{OURS}.constants", "cuda_available cuda_enabled dnn_available use"),
    **picked(f"{OURS}.constants", "pygpu pygpu_activated", dnn_present="dnn_available"),
    **picked(f"{OURS}.pickles", CudaNdarray_unpickler="unpickle_gpu_array"),
    **picked(f"{OURS}.pickles", GpuArray_unpickler="unpickle_gpu_array"),
    **picked("aesara.tensor.sharedvar", CudaNdarraySharedVariable="TensorSharedVariable"),
    **picked("aesara.tensor.sharedvar", GpuArraySharedVariable="TensorSharedVariable"),
    **picked(f"{OURS}.compiling", float32_shared_constructor="shared"),
    **picked(f"{OURS}.gpu", f"dnn_conv dnn_pool {ABSENT_NAMES}"),
    **picked(f"{OURS}.gpu", **dict.fromkeys(_TRANSFERS.split(), "stay_on_the_cpu")),
}

MODULES = {
    f"{package}{module}": Contents(picks=_NO_GPU)
    for package in ("gpuarray", "sandbox.cuda", "sandbox.gpuarray")
    for module in ("", ".basic_ops", ".blas", ".dnn", ".rng_curand", ".type", ".var")
}
