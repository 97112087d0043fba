"""Read `THEANO_FLAGS` and `.theanorc`. Nothing here needs Aesara to have loaded."""

import configparser
import os
import re
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

from seqlm.core.contexts import split_flags
from seqlm.core.errors import InputError, SeqlmWarning
from seqlm.text.files import open_text

# Settings that Aesara dropped, with Theano's defaults. All but `numpy.seterr_*` concern the GPU,
# or warnings and faults that are gone.
RETIRED: dict[str, Any] = {
    "cache_optimizations": False,
    "contexts": "",
    "cuda.include_path": "",
    "cuda.root": "",
    "device": "cpu",
    "dnn.base_path": "",
    "dnn.bin_path": "",
    "dnn.conv.algo_bwd_data": "none",
    "dnn.conv.algo_bwd_filter": "none",
    "dnn.conv.algo_fwd": "small",
    "dnn.conv.precision": "as_input_f32",
    "dnn.enabled": "auto",
    "dnn.include_path": "",
    "dnn.library_path": "",
    "enable_initial_driver_test": True,
    "experimental.unpickle_gpu_on_cpu": False,
    "force_device": False,
    "gpu.local_elemwise_fusion": True,
    "gpuarray.cache_path": "",
    "gpuarray.preallocate": 0.0,
    "gpuarray.sched": "default",
    "gpuarray.single_stream": True,
    "gpuarray.sync": False,
    "gpuelemwise.sync": True,
    "init_gpu_device": "",
    "lib.cnmem": 0.0,
    "magma.enabled": False,
    "magma.include_path": "",
    "magma.library_path": "",
    "numpy.seterr_all": "ignore",
    "numpy.seterr_divide": "None",
    "numpy.seterr_invalid": "None",
    "numpy.seterr_over": "None",
    "numpy.seterr_under": "None",
    "nvcc.compiler_bindir": "",
    "nvcc.fastmath": False,
    "nvcc.flags": "",
    "print_active_device": True,
    "reoptimize_unpickled_function": False,
    "scan.debug": False,
    "warn.argmax_pushdown_bug": False,
    "warn.gpu_set_subtensor1": False,
    "warn.gpusum_01_011_0111_bug": False,
    "warn.identify_1pexp_bug": False,
    "warn.inc_set_subtensor1": False,
    "warn.inc_subtensor1_opt": True,
    "warn.reduce_join": False,
    "warn.signal_conv2d_interface": False,
    "warn.subtensor_merge_bug": False,
    "warn.sum_div_dimshuffle_bug": False,
    "warn.sum_sum_bug": False,
    "warn.vm_gc_bug": False,
}
DEVICE_SETTINGS = ("device", "init_gpu_device", "contexts")
_GPU_SECTIONS = ("cuda.", "dnn.", "gpuarray.", "magma.", "nvcc.", "pycuda.")
_QUOTED = re.compile(r"""^(["'])([^"']*)\1$""")
_RENAMED = {"lib.amdlibm": "lib__amblibm"}

handed_over: dict[str, str] = {}


def read_flags() -> dict[str, str]:
    """The settings by dotted name. `THEANO_FLAGS` overrides the files."""
    return {**_read_files(), **parse_flags(os.environ.get("THEANO_FLAGS", ""))}


def parse_flags(text: str) -> dict[str, str]:
    """Split `key=value,key=value`. A value may be quoted."""
    try:
        pairs = split_flags(text)
    except ValueError as error:
        raise InputError(f"THEANO_FLAGS: {error}") from None
    for key, equals, _ in pairs:
        if not equals:
            warnings.warn(f"THEANO_FLAGS: {key!r} has no value", SeqlmWarning, stacklevel=1)
    return {key: value for key, equals, value in pairs if equals}


def _read_files() -> dict[str, str]:
    default = "~/.theanorc" + (f"{os.pathsep}~/.theanorc.txt" if os.name == "nt" else "")
    variables = {
        name: os.getenv(name, "") for name in ("LSCRATCH", "TEMP", "TMP", "TMPDIR", "USER")
    }
    variables["PID"] = str(os.getpid())
    parser = configparser.ConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    for name in os.environ.get("THEANORC", default).split(os.pathsep):
        path = Path(name).expanduser()
        if path.is_file():
            try:
                with open_text(path) as lines:
                    parser.read_file(map(str.strip, lines), str(path))
            except configparser.Error as error:
                raise InputError(" ".join(str(error).split())) from None
    flags = {}
    for section in parser.sections():
        for key in parser.options(section):
            try:
                value = parser.get(section, key, vars=variables)
            except configparser.InterpolationError:  # as in compiledir_format
                value = parser.get(section, key, raw=True)
            value = _QUOTED.sub(r"\2", value)
            name = key if section == "global" else f"{section}.{key}"
            flags["floatX" if name == "floatx" else name] = value  # the parser lowers the case
    return flags


def is_retired(name: str) -> bool:
    return name in RETIRED or name.startswith(_GPU_SECTIONS)


def aesara_name(name: str) -> str:
    return _RENAMED.get(name, name.replace(".", "__"))


def aesara_flags() -> dict[str, str]:
    """The settings that Aesara has, under its names, less those that `AESARA_FLAGS` sets."""
    newer = parse_flags(os.environ.get("AESARA_FLAGS", ""))
    return {
        aesara_name(name): value.replace("%(theano_version)", "%(aesara_version)")
        for name, value in read_flags().items()
        if not is_retired(name) and aesara_name(name) not in newer
    }


def hand_to_aesara() -> None:
    """Give Aesara the settings while it is loading."""
    handed_over.update(aesara_flags())
    pending = import_module("aesara.configparser")._config._flags_dict
    pending.update({**handed_over, **pending})
