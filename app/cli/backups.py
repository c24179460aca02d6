"""The commands that back up and restore."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DataDir

commands = typer.Typer()

Incomplete = Annotated[bool, typer.Option("--incomplete", help="Go on although some files are missing.")]


@commands.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    data_dir: DataDir = None,
    incomplete: Incomplete = False,
) -> None:
    """Copy the database and the stored files to a folder, while the service runs."""
    from app.cli import processes
    from app.services.admin import backups

    backups.back_up(processes.open_backend(data_dir), folder, incomplete)
    print(f"Backed up to {folder}")


@commands.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="As `backup` wrote it.")],
    data_dir: DataDir = None,
    journal: Annotated[
        str | None,
        typer.Option(help="A moved data folder or a later backup, whose suppressions and erasures to replay."),
    ] = None,
    incomplete: Incomplete = False,
) -> None:
    """Fill an empty database from a backup of either stack. Stop the service first."""
    from app.cli import processes
    from app.services.admin import backups

    backend = processes.open_backend(data_dir)
    restored = backups.restore(backend, folder, journal, incomplete)
    print(f"Restored from {folder}")
    if restored.journals:
        print(
            f"Later changes of consent and keys, replayed from {' and '.join(restored.journals)}: {restored.replayed:,}"
        )
    else:
        print(
            "No later journal was found, so suppressions, erasures and revocations since the backup are unknown. "
            "If the old data folder or a later backup survives, restore again with --journal."
        )
    if restored.set_aside:
        print(f"Files newer than the backup were moved to {backend.files.location}/set-aside: {restored.set_aside:,}")
