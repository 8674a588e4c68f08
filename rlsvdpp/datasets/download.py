"""Fetching a MovieLens set into the data folder, whole or not at all."""

import hashlib
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from rlsvdpp import __version__
from rlsvdpp.datasets.movielens import TERMS, MovieLens
from rlsvdpp.runtime.errors import InputError, RlsvdppError
from rlsvdpp.runtime.progress import Progress, notes, silent

TIMEOUT_SECONDS = 30
RETRY_SECONDS = (1, 4)
_NOT_AN_ARCHIVE = "not a zip archive, but perhaps a network's sign-in page or a proxy's notice"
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
        if not _starts_as_zip(archive):
            raise _failure(known, url, f"the reply is {_NOT_AN_ARCHIVE}")
        if mismatch := _mismatch(known, archive, url):
            raise RlsvdppError(mismatch)
        _unpack(known, archive, data_dir)


def unpack_set(known: MovieLens, path: Path, data_dir: Path) -> None:
    """Unpacks an archive that the user already has."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. --from-file takes {known.name}.zip.")
    with path.open("rb") as archive:
        if not (_starts_as_zip(archive) and zipfile.is_zipfile(archive)):
            raise InputError(f"{path} is cut off, or {_NOT_AN_ARCHIVE}. Download it again.")
        if mismatch := _mismatch(known, archive, str(path)):
            raise InputError(mismatch)
        _unpack(known, archive, data_dir)


def _fetch(known: MovieLens, url: str, archive: Any, progress: Progress) -> None:
    import requests

    for wait in (*RETRY_SECONDS, None):
        try:
            return _stream(known, url, archive, progress)
        except (requests.RequestException, ValueError) as error:
            may_pass = False
            if isinstance(error, requests.HTTPError) and error.response is not None:
                status = error.response.status_code
                reason = f"the server answered {status} {error.response.reason}"
                may_pass = status in (408, 429) or status >= 500
            elif isinstance(error, requests.exceptions.SSLError):
                reason = "the server's certificate could not be verified"
            elif isinstance(error, ValueError):
                reason = "the address or the reply is malformed"
            else:
                reason, may_pass = "the connection failed, broke off or timed out", True
            if wait is None or not may_pass:
                raise _failure(known, url, reason) from error
            notes.info("Trying again in %g s, as %s.", wait, reason)
            time.sleep(wait)


def _stream(known: MovieLens, url: str, archive: Any, progress: Progress) -> None:
    import requests

    archive.seek(0)
    archive.truncate()
    headers = {"User-Agent": f"rlsvdpp/{__version__}"}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        reply.raise_for_status()
        for chunk in reply.iter_content(_CHUNK):
            archive.write(chunk)
            if archive.tell() > known.size:  # The reply may be endless.
                return
            progress(f"Downloading {known.name}", archive.tell(), known.size)
    # Without a stated length, only the archive's missing end shows a broken connection.
    if _starts_as_zip(archive) and not zipfile.is_zipfile(archive):
        raise requests.ConnectionError


def _failure(known: MovieLens, url: str, reason: str) -> RlsvdppError:
    return RlsvdppError(
        f"Could not download {url}: {reason}. Try again, or get {known.name}.zip another way "
        f"and run\n  rlsvdpp download {known.name} --from-file {known.name}.zip\n"
        "or name a mirror with --url."
    )


def _starts_as_zip(archive: Any) -> bool:
    archive.seek(0)
    return bool(archive.read(2) == b"PK")


def _mismatch(known: MovieLens, archive: Any, source: str) -> str | None:
    archive.seek(0)
    if hashlib.file_digest(archive, "sha256").hexdigest() == known.sha256:
        return None
    cause = "It may be damaged, or another set."
    if "latest" in known.name:
        cause = "GroupLens replaces this set from time to time, so it may be a newer release."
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
