"""The commands that back up and restore."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DataDir, Incomplete

commands = typer.Typer()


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

    restored = backups.restore(processes.open_backend(data_dir), folder, journal, incomplete)
    print(f"Restored from {folder}")
    if restored.journals:
        print(
            f"Later changes of consent and keys, replayed from {' and '.join(restored.journals)}: {restored.replayed:,}"
        )
    known_until = f"{restored.last_entry:%Y-%m-%d %H:%M} UTC" if restored.last_entry else "the backup"
    print(
        f"{'' if restored.journals else 'No later journal was found. '}"
        f"No suppression, erasure or revocation since {known_until} is known. If a data folder or backup with later "
        "ones survives, restore again into an empty database, with --journal."
    )
