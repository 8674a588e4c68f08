"""Fetching a MovieLens set into the data folder, whole or not at all."""

import hashlib
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from rlsvdpp import __version__
from rlsvdpp.datasets.movielens import TERMS, MovieLens
from rlsvdpp.runtime.errors import InputError, RlsvdppError
from rlsvdpp.runtime.progress import Progress, notes, silent

TIMEOUT_SECONDS = 30
_CHUNK = 2**16


def download_set(
    known: MovieLens, data_dir: Path, progress: Progress = silent, url: str | None = None
) -> None:
    """Downloads the set's archive from GroupLens, or from the mirror `url`, and unpacks it."""
    url = url or known.url
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"'{url}' is not an http or https address. For a file, use --from-file.")
    data_dir.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=data_dir) as archive:
        notes.info("Downloading %s (%.1f MB) from %s", known.name, known.size / 1e6, url)
        _fetch(known, url, archive, progress)
        if not _is_published(known, archive):
            raise RlsvdppError(_mismatch(known, url))
        _unpack(known, archive, data_dir)


def unpack_set(known: MovieLens, path: Path, data_dir: Path) -> None:
    """Unpacks an archive that the user already has."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. --from-file takes {known.name}.zip.")
    with path.open("rb") as archive:
        if not _is_published(known, archive):
            raise InputError(_mismatch(known, str(path)))
        _unpack(known, archive, data_dir)


class _Meter:
    """The progress bar that pooch expects, which also stops an endless reply."""

    total = 0

    def __init__(self, known: MovieLens, url: str, archive: Any, progress: Progress) -> None:
        self._known, self._url, self._archive, self._progress = known, url, archive, progress

    def update(self, _: int) -> None:
        done = self._archive.tell()
        if done > self._known.size:
            raise RlsvdppError(_mismatch(self._known, self._url))
        self._progress(f"Downloading {self._known.name}", done, self._known.size)

    def reset(self) -> None:
        pass

    def close(self) -> None:
        pass


def _fetch(known: MovieLens, url: str, archive: Any, progress: Progress) -> None:
    import pooch
    import requests

    downloader = pooch.HTTPDownloader(
        progressbar=_Meter(known, url, archive, progress),
        chunk_size=_CHUNK,
        timeout=TIMEOUT_SECONDS,
        headers={"User-Agent": f"rlsvdpp/{__version__}"},
    )
    try:
        downloader(url, archive, None)
    except (requests.RequestException, ValueError) as error:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            reason = f"the server answered {error.response.status_code} {error.response.reason}"
        elif isinstance(error, requests.exceptions.SSLError):
            reason = "the server's certificate could not be verified"
        elif isinstance(error, ValueError):
            reason = "the address or the reply is malformed"
        else:
            reason = "the connection failed, broke off or timed out"
        raise RlsvdppError(
            f"Could not download {url}: {reason}. Try again, or get {known.name}.zip another way "
            f"and run\n  rlsvdpp download {known.name} --from-file {known.name}.zip\n"
            "or name a mirror with --url."
        ) from error


def _is_published(known: MovieLens, archive: Any) -> bool:
    archive.seek(0)
    return hashlib.file_digest(archive, "sha256").hexdigest() == known.sha256


def _mismatch(known: MovieLens, source: str) -> str:
    cause = (
        "GroupLens replaces this set from time to time, so it may be a newer release."
        if "latest" in known.name
        else "It may be damaged, or another set."
    )
    return (
        f"{source} does not have the checksum of {known.name}.zip, so nothing was unpacked. "
        f"{cause} If you trust it, unzip it yourself and pass its {known.ratings_file} to --data."
    )


def _unpack(known: MovieLens, archive: Any, data_dir: Path) -> None:
    """Only the expected files. The folder appears in one step; files in it are never replaced."""
    folder = data_dir / known.folder
    data_dir.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", data_dir) as work, zipfile.ZipFile(archive) as members:
        names = [name for name in known.files if f"{known.folder}/{name}" in members.namelist()]
        members.extractall(work, [f"{known.folder}/{name}" for name in names])
        staged = Path(work, known.folder)
        try:
            staged.rename(folder)
        except OSError:  # The folder holds some files already, perhaps from a parallel job.
            for name in names:
                if not (folder / name).exists():
                    (staged / name).replace(folder / name)
    notes.info("%s", TERMS)
