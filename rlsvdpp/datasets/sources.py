"""From `data.source` to ratings: the demo, a MovieLens set or the user's file."""

from dataclasses import dataclass
from pathlib import Path

from rlsvdpp.config.data import DEMO, DataConfig
from rlsvdpp.datasets.movielens import MovieLens, known_set
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.respelling import spelt_alike
from rlsvdpp.runtime.errors import InputError, suggestion
from rlsvdpp.runtime.progress import Progress, silent


@dataclass(frozen=True)
class Dataset:
    name: str
    ratings: Ratings
    """Repeated (user, item) pairs are still in."""
    test: Ratings | None = None
    synthetic: bool = False
    movielens: MovieLens | None = None
    data_dir: Path = Path()

    def titles(self) -> dict[str, str]:
        """Item id to title, for a MovieLens set."""
        return self.movielens.titles(self.data_dir) if self.movielens else {}


def load_ratings(data: DataConfig, data_dir: Path, progress: Progress = silent) -> Dataset:
    """The ratings that the config names. A missing MovieLens set is downloaded."""
    known = None
    if synthetic := data.source.lower() == DEMO:
        from rlsvdpp.datasets.synthetic import demo_ratings

        name, ratings = "synthetic demo", demo_ratings()
    else:
        name, ratings, known = _read(data.source, data, data_dir, progress)
    test = None
    if data.test is not None:
        test_name, test, _ = _read(_beside(data.test, known), data, data_dir, progress)
        if ratings.times is not None and test.times is None:
            raise InputError(
                f"{name} has times and {test_name} has none. Add them, or set "
                "data.columns.time=none to use no times."
            )
        ratings, test = spelt_alike(ratings, test)
    return Dataset(name, ratings, test, synthetic, known, data_dir)


def _read(
    source: str, data: DataConfig, data_dir: Path, progress: Progress
) -> tuple[str, Ratings, MovieLens | None]:
    from rlsvdpp.datasets.reading import read_ratings  # The demo need not wait for Arrow.

    name, path, known = _located(source, data_dir, progress)
    return name, read_ratings(path, data, progress, name), known


def _beside(test: str, known: MovieLens | None) -> str:
    """`u1.test` is the source set's own file, unless the user has a file at that path."""
    path = Path(test)
    if known and path.is_absolute() and path.name in known.files and not path.exists():
        return f"{known.name}/{path.name}"
    return test


def _located(source: str, data_dir: Path, progress: Progress) -> tuple[str, Path, MovieLens | None]:
    """A source's short name, its file, and the MovieLens set that it belongs to."""
    path = Path(source)
    if path.is_absolute() or path.is_file() or not source.lower().startswith("ml-"):
        return path.name, path, None
    set_name, _, file = source.partition("/")
    known = known_set(set_name)
    path = data_dir / known.folder / (file or known.ratings_file)
    if not path.is_file():
        if path.name not in known.files:
            hint = suggestion(file, known.files)
            raise InputError(f"{known.name} has no file named '{file}'. {hint}")
        from rlsvdpp.datasets.download import download_set

        download_set(known, data_dir, progress)
    return f"{known.name}/{file}" if file else known.name, path, known
