"""The zip files of NumPy, Theano, Keras and PyTorch, and Blocks' tar. Nothing goes to the disk."""

import io
import json
import tarfile
import zipfile
from typing import IO, Any, BinaryIO

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate import metadata
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.hdf5 import read_hdf5
from seqlm.migrate.readers.npy import add_npy, plain_npy
from seqlm.migrate.readers.pickles import add_pickled
from seqlm.migrate.readers.torch import read_torch_archive
from seqlm.migrate.readers.unpickling import load_pickles

_NPY = b"\x93NUMPY"
_KERAS_WEIGHTS = "model.weights.h5"


class _Zip:
    def __init__(self, file: BinaryIO, allowance: Allowance) -> None:
        self._archive = zipfile.ZipFile(file)
        self.members = {i.filename: i for i in self._archive.infolist() if not i.is_dir()}
        allowance.spend_unpacked(sum(i.file_size for i in self.members.values()), "unpacking")

    def read(self, name: str) -> bytes:
        with self._archive.open(self.members[name]) as member:  # reading to the end checks the CRC
            return member.read(self.members[name].file_size + 1)

    def get(self, name: str) -> bytes | None:
        return self.read(name) if name in self.members else None


def read_zip(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    archive = _Zip(file, allowance)
    if pickles := [name for name in archive.members if name.endswith("/data.pkl")]:
        folder = min(pickles, key=len).removesuffix("data.pkl")
        read_torch_archive(lambda name: archive.get(folder + name), checkpoint, allowance)
    elif "config.json" in archive.members and _KERAS_WEIGHTS in archive.members:
        _read_keras(archive, checkpoint, allowance)
    else:
        _read_arrays(archive, checkpoint, allowance)


def _read_keras(archive: _Zip, checkpoint: Checkpoint, allowance: Allowance) -> None:
    """The config and the release go where an HDF5 file of Keras has them."""
    checkpoint.format = "Keras archive"
    read_hdf5(io.BytesIO(archive.read(_KERAS_WEIGHTS)), checkpoint, allowance)
    root = checkpoint.attributes.setdefault("", {})
    root["model_config"] = as_text(archive.read("config.json"))
    if version := json.loads(archive.get("metadata.json") or "{}").get("keras_version"):
        root["keras_version"] = str(version)
    assets = (name for name in archive.members if name.startswith("assets/"))
    checkpoint.leave_out("not arrays", *assets)


def _read_arrays(archive: _Zip, checkpoint: Checkpoint, allowance: Allowance) -> None:
    """A `pkl_utils` zip is an .npz with a pickle that refers to the arrays."""
    unread = dict.fromkeys(archive.members)
    checkpoint.format = "pkl_utils zip" if "pkl" in unread else ".npz archive"

    def fetch(identifier: Any) -> tuple[np.ndarray, str]:
        name = as_text(identifier).partition(".")[2]
        unread.pop(name, None)
        return plain_npy(_at_array(io.BytesIO(archive.read(name))), name, allowance), name

    if "pkl" in unread:
        del unread["pkl"]
        add_pickled(load_pickles(archive.read("pkl")), checkpoint, allowance, fetch=fetch)
    for name in unread:
        _add_member(name, io.BytesIO(archive.read(name)), checkpoint, allowance)


def _at_array(member: io.BytesIO) -> io.BytesIO:
    """A GPU array's member starts with a small pickle of its context's name."""
    member.seek(max(member.read(1024).find(_NPY), 0))
    return member


def _add_member(name: str, member: IO[bytes], checkpoint: Checkpoint, allowance: Allowance) -> None:
    is_array = name.endswith(".npy") or member.read(len(_NPY)) == _NPY
    member.seek(0)
    name = name.removesuffix(".npy")
    if not is_array or name.startswith("__MACOSX/"):
        checkpoint.leave_out("not arrays", name)
    elif name == metadata.KEY:
        metadata.decode(plain_npy(member, name, allowance).item(), checkpoint, allowance)
    else:
        # Blocks writes the slashes of its paths as bars.
        add_npy(member, name.replace("|", "/") if name[:1] == "|" else name, checkpoint, allowance)


def read_tar(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    """The parameters are an .npz of their own, so the pickled main loop is never opened."""
    data, parameters = file.read(), None
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for member in archive:
            end = member.offset_data + member.size
            if member.size < 0 or end > len(data):
                raise EOFError(f"{member.name} reaches past the end of the file")
            if member.name.removeprefix("./") == "_parameters" and member.type == tarfile.REGTYPE:
                parameters = io.BytesIO(data[member.offset_data : end])
            elif member.name == "sys_info":
                raise InputError("this is a tar file of PyTorch 0.1, which seqlm does not read")
            elif not member.isdir():
                checkpoint.leave_out("not parameters", member.name)
    if parameters is None:
        raise InputError("the tar archive has no _parameters, as a Blocks checkpoint would have")
    read_zip(parameters, checkpoint, allowance)
    checkpoint.format = "Blocks tar"
