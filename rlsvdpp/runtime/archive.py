"""Named arrays in an .npz file, never pickled."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.files import atomic_write


class DamagedArchiveError(Exception):
    """The file is not a whole archive of arrays."""


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    with atomic_write(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, Array]:
    arrays = {}
    with path.open("rb") as stream:
        try:
            archive = zipfile.ZipFile(stream)
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                    member.read()  # The checksum is tested only at a member's end.
        except Exception as error:  # zipfile and NumPy answer damage with a dozen kinds of error.
            raise DamagedArchiveError from error
    return arrays
