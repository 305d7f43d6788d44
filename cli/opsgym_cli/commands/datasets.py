"""`opsgym datasets`"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opsgym.errors import InvalidInput, TooLarge
from opsgym.paths import expanded
from opsgym_cli.options import AsJson, Server, ServerUrl

if TYPE_CHECKING:
    from opsgym.client import Client

app = typer.Typer(help="Add, list, show and delete your own labelled data.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV, JSONL, JSON, Parquet or Excel file.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A dataset's name, or NAME@VERSION.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of an Excel file, if several could be meant.")]


@app.command()
def add(
    file: File,
    name: Annotated[str, typer.Option(help="The dataset's name. Other content under that name is a new version.")],
    text: Annotated[str, typer.Option(metavar="COLUMN", help="The column that the agent reads.")],
    label: Annotated[list[str], typer.Option(metavar="COLUMN", help="A column that it must answer. Can be repeated.")],
    context: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Another column that it may read. Can be repeated.")
    ] = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A text file with your rules for labelling.")
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Test on about this share, such as 0.2, and train on the rest."),
    ] = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """Store a labelled file, to evaluate agents on with `opsgym eval triage --dataset NAME`."""
    from opsgym_cli.render import datasets, terminal

    rules = _read_policy(policy) if policy else None
    with _uploading(file, server) as client:
        result = client.add_dataset(
            file, name, text=text, label=label, context=context or (), policy=rules, holdout=holdout, sheet=sheet
        )
    terminal.show_or_dump(result, lambda each: datasets.show_dataset(each, is_brief=True), as_json)


@app.command()
def preview(file: File, sheet: Sheet = None, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Print a file's columns as they would be read. Nothing is stored."""
    from opsgym_cli.render import datasets, terminal

    with _uploading(file, server) as client:
        result = client.preview_dataset(file, sheet=sheet)
    terminal.show_or_dump(result, datasets.show_preview, as_json)


@app.command("list")
def list_datasets(as_json: AsJson = False, server: ServerUrl = None) -> None:
    """List every version of each dataset, newest first."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import datasets, terminal

    with connect(server) as client:
        terminal.show_or_dump(client.datasets(), datasets.show_datasets, as_json)


@app.command()
def show(name: Name, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Print a dataset's columns, labels and policy."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import datasets, terminal

    with connect(server) as client:
        terminal.show_or_dump(client.dataset(name), datasets.show_dataset, as_json)


@app.command()
def delete(name: Name, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Delete every version of a dataset, or only NAME@VERSION. Stored episodes keep the rows that they played."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import datasets, terminal

    with connect(server) as client:
        terminal.show_or_dump(client.delete_dataset(name), datasets.show_deletion, as_json)


def _read_policy(path: Path) -> str:
    from opsgym_cli.config_files import errors_name_file, read_text

    with errors_name_file(path):
        if not (rules := read_text(path).strip()):
            raise InvalidInput("empty_policy", "The policy is empty.")
    return rules


@contextmanager
def _uploading(file: Path, server: Server | None) -> Iterator["Client"]:
    """Asks for the size limit first, so that a file past it is not sent."""
    from opsgym_cli.config_files import errors_name_file
    from opsgym_cli.connect import connect

    with connect(server) as client:
        limit = client.datasets().max_bytes
        with errors_name_file(file):
            if (path := expanded(file)).is_file() and (size := path.stat().st_size) > limit:
                raise TooLarge("file_too_large", f"It has {size:,} bytes; the limit is {limit:,} (max_dataset_bytes).")
            yield client
