"""What the command line shows while it works."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

# Record text and file names are never read as markup.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def start_logging(level: int = logging.INFO) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("densewatch").setLevel(level)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the fraction done. It draws only on a terminal."""
    with Progress(
        console=err, transient=True, redirect_stdout=False, disable=not err.is_terminal
    ) as progress:
        task = progress.add_task(title, total=None)
        yield lambda fraction: progress.update(task, total=1, completed=fraction)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    # A name too long for the terminal wraps: cut short, it could not be typed back in.
    table = Table(*(Column(title, overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    out.print(table)
