"""The named arrays of numbers in an NPZ or MAT file."""

from __future__ import annotations

import io
import math
import zipfile

import numpy as np

from pinnpoint.errors import TableError
from pinnpoint.tables.files import limit_bytes, limit_values

_MATLAB_NUMBERS = {
    "double",
    "single",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
_HDF5 = b"\x89HDF"
_MAT_HEADER = 512  # bytes before the HDF5 signature in a version 7.3 file


def parse_arrays(data: bytes, source: str) -> dict[str, np.ndarray] | None:
    """The top-level numeric arrays, or None if the file is of neither kind. Sizes are checked first."""
    if data.startswith(b"PK\x03\x04") or source.lower().endswith(".npz"):
        kind, load = "NPZ", _npz
    elif data.startswith(_HDF5, _MAT_HEADER):
        kind, load = "MAT", _mat73
    elif (data.startswith(b"MATLAB") and b"\0" in data[:_MAT_HEADER]) or source.lower().endswith(".mat"):
        kind, load = "MAT", _mat5
    else:
        return None
    try:
        arrays = load(io.BytesIO(data), source)
    except TableError:
        raise
    except Exception as error:  # these libraries report damage with a dozen unrelated types
        raise TableError(f"{source}: this is not a readable {kind} file ({error}). Save it again.") from None
    if not arrays:
        raise TableError(
            f"{source}: there are no arrays of numbers in it. Pickled objects, structs, cell arrays and "
            "workbooks are not read: save plain arrays, or a CSV file."
        )
    return arrays


def _npz(file: io.BytesIO, source: str) -> dict[str, np.ndarray]:
    arrays, count = {}, 0
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        limit_bytes(sum(member.file_size for member in members), source)
        for member in members:
            with archive.open(member) as stream:
                old = np.lib.format.read_magic(stream) == (1, 0)
                read_header = (
                    np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                )
                shape, _, dtype = read_header(stream)
                if dtype.kind in "iufc":
                    limit_values(count := count + math.prod(shape), source)
                    stream.seek(0)
                    arrays[member.filename[:-4]] = np.lib.format.read_array(stream, allow_pickle=False)
    return arrays


def _mat5(file: io.BytesIO, source: str) -> dict[str, np.ndarray]:
    import scipy.io

    shapes = {name: shape for name, shape, kind in scipy.io.whosmat(file) if kind in _MATLAB_NUMBERS}
    limit_values(sum(map(math.prod, shapes.values())), source)
    loaded = scipy.io.loadmat(file, variable_names=list(shapes))
    return {name: loaded[name] for name in shapes}


def _mat73(file: io.BytesIO, source: str) -> dict[str, np.ndarray]:
    import h5py

    with h5py.File(file, "r") as root:
        # Links and external storage would read other files than the one that the user named.
        items = {name: root[name] for name in root if isinstance(root.get(name, getlink=True), h5py.HardLink)}
        datasets = {
            name: item
            for name, item in items.items()
            if isinstance(item, h5py.Dataset)
            and not (item.external or item.is_virtual or item.attrs.get("MATLAB_empty"))
            and np.bytes_(item.attrs.get("MATLAB_class", b"double")).decode() in _MATLAB_NUMBERS
        }
        limit_values(sum(item.size for item in datasets.values()), source)
        limit_bytes(sum(item.nbytes for item in datasets.values()), source)
        stored = {name: np.asarray(item).T for name, item in datasets.items()}  # MATLAB is column-major
    return {name: a["real"] + 1j * a["imag"] if a.dtype.names else a for name, a in stored.items()}
