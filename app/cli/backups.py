"""The commands that back up and restore."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DataDir

commands = typer.Typer()


@commands.command()
def backup(folder: Annotated[Path, typer.Argument(help="A new folder.")], data_dir: DataDir = None) -> None:
    """Copy the database and the stored files to a folder, while the service runs."""
    from app.cli import processes
    from app.services import backups

    backups.back_up(processes.open_backend(data_dir), folder)
    print(f"Backed up to {folder}")


@commands.command()
def restore(folder: Annotated[Path, typer.Argument(help="As `backup` wrote it.")], data_dir: DataDir = None) -> None:
    """Fill an empty database from a backup of either stack. Stop the service first."""
    from app.cli import processes
    from app.services import backups

    backups.restore(processes.open_backend(data_dir), folder)
    print(f"Restored from {folder}")
