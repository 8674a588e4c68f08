"""The MovieLens sets of GroupLens Research: where they are published and what they hold."""

import csv
from dataclasses import dataclass
from pathlib import Path

from rlsvdpp.runtime.errors import InputError, suggestion

HOME = "https://files.grouplens.org/datasets/movielens"
DEFAULT_SET = "ml-1m"
TERMS = (
    "MovieLens is for research; commercial use needs GroupLens's permission. The\n"
    "licence is in the set's README. In publications, cite F. M. Harper and\n"
    "J. A. Konstan, The MovieLens Datasets: History and Context, ACM TiiS 5(4), 2015,\n"
    "doi 10.1145/2827872."
)


@dataclass(frozen=True)
class MovieLens:
    name: str
    size: int
    """Of the published archive, in bytes."""
    sha256: str
    ratings_file: str = "ratings.csv"
    titles_file: str = "movies.csv"
    other_files: tuple[str, ...] = ("README.txt",)
    titles_encoding: str = "utf-8"
    archive_folder: str | None = None

    @property
    def url(self) -> str:
        return f"{HOME}/{self.name}.zip"

    @property
    def folder(self) -> str:
        return self.archive_folder or self.name

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.other_files, self.titles_file, self.ratings_file)

    def titles(self, data_dir: Path) -> dict[str, str]:
        """Item id to title; empty if the file of titles is not there."""
        path = data_dir / self.folder / self.titles_file
        if not path.is_file():
            return {}
        with path.open(encoding=self.titles_encoding, errors="replace", newline="") as lines:
            if path.suffix == ".csv":
                rows = list(csv.reader(lines))[1:]
            else:
                rows = [line.split("::" if path.suffix == ".dat" else "|") for line in lines]
        return {row[0]: row[1] for row in rows if len(row) > 1}


_ML_100K_SPLITS = tuple(f"u{fold}.{part}" for fold in "12345ab" for part in ("base", "test"))
_OLDER_LAYOUTS: dict[str, tuple] = {
    "ml-100k": ("u.data", "u.item", ("README", *_ML_100K_SPLITS), "latin-1"),
    "ml-1m": ("ratings.dat", "movies.dat", ("README",), "latin-1"),
    "ml-10m": ("ratings.dat", "movies.dat", ("README.html",), "utf-8", "ml-10M100K"),
}
"""The fields of `MovieLens` from `ratings_file` on."""
_ARCHIVES = {
    "ml-100k": (4_924_029, "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"),
    "ml-1m": (5_917_549, "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"),
    "ml-10m": (65_566_137, "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862"),
    "ml-20m": (198_702_078, "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3"),
    "ml-25m": (261_978_986, "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa"),
    "ml-32m": (238_950_008, "e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee"),
    "ml-latest-small": (
        978_202,
        "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
    ),
}
SETS = {
    name: MovieLens(name, *archive, *_OLDER_LAYOUTS.get(name, ()))
    for name, archive in _ARCHIVES.items()
}


def known_set(name: str) -> MovieLens:
    if found := SETS.get(name.lower()):
        return found
    raise InputError(f"No MovieLens set is named '{name}'. {suggestion(name.lower(), SETS)}")
