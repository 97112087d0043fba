"""NumPy's .npz, Theano's pkl_utils zip, and Blocks' tar. Nothing is extracted to the disk."""

import io
import tarfile
import zipfile
from typing import IO, BinaryIO

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate import metadata
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.npy import add_npy, plain_npy
from seqlm.migrate.readers.pickles import read_pickles

_NPY = b"\x93NUMPY"


def read_zip(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    with zipfile.ZipFile(file) as archive:
        members = {info.filename: info for info in archive.infolist() if not info.is_dir()}
        if any(name.endswith("/data.pkl") for name in members):
            raise InputError("this is a PyTorch archive; save its state_dict as safetensors")
        unpacked = sum(info.file_size for info in members.values())
        Allowance(file.seek(0, io.SEEK_END)).spend(unpacked, "unpacking")

        def contents(name: str) -> io.BytesIO:
            with archive.open(members[name]) as member:  # reading to the end checks the CRC
                return io.BytesIO(member.read(members[name].file_size + 1))

        unread = dict.fromkeys(members)
        checkpoint.format = "pkl_utils zip" if "pkl" in members else ".npz archive"

        def fetch(identifier: str) -> tuple[np.ndarray, str]:
            name = identifier.partition(".")[2]
            unread.pop(name, None)
            return plain_npy(_at_array(contents(name)), name, allowance), name

        if "pkl" in members:
            del unread["pkl"]
            read_pickles(contents("pkl"), checkpoint, allowance, fetch=fetch)
        for name in unread:
            _add_member(name, contents(name), checkpoint, allowance)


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
            elif not member.isdir():
                checkpoint.leave_out("not parameters", member.name)
    if parameters is None:
        raise InputError("the tar archive has no _parameters, as a Blocks checkpoint would have")
    read_zip(parameters, checkpoint, allowance)
    checkpoint.format = "Blocks tar"
