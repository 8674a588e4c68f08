"""rlsvdpp download."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rlsvdpp.cli.options import Shared, path_option, takes
from rlsvdpp.cli.terminal import progress_display, say
from rlsvdpp.datasets.movielens import DEFAULT_SET, SETS, TERMS, known_set
from rlsvdpp.report.text import terminal_text
from rlsvdpp.runtime.errors import InputError


@takes("data_dir")
def download(
    shared: Shared,
    name: Annotated[str, Argument(metavar="NAME", help=f"{', '.join(SETS)}.")] = DEFAULT_SET,
    from_file: Annotated[Path | None, path_option("ZIP", "Unpack this archive instead.")] = None,
    url: Annotated[
        str | None, Option(metavar="URL", help="The archive's address on a mirror.")
    ] = None,
) -> None:
    """Download a MovieLens set, check it and print its folder.

    \b
    Example:
      rlsvdpp download ml-100k
    """
    from rlsvdpp.datasets.download import download_set, unpack_set

    known = known_set(name)
    if from_file and url:
        raise InputError("Give --from-file or --url, not both.")
    folder = shared.data_dir / known.folder
    if all((folder / file).is_file() for file in (known.ratings_file, known.titles_file)):
        say(f"{known.name} is already here. To fetch it again, delete its folder.\n{TERMS}")
    elif from_file:
        unpack_set(known, from_file, shared.data_dir)
    else:
        with progress_display() as progress:
            download_set(known, shared.data_dir, progress, url)
    print(terminal_text(str(folder)))
