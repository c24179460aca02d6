"""The `flyerkit` command. Each command imports what it needs, so that --help is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from app import memory
from app.errors import FlyerkitError
lazy from app.cli import offline, processes
lazy from app.cli.demo.load import load_demo
lazy from app.cli.failures import explain
lazy from app.services.admin import backups

cli = typer.Typer(
    help="Decides which N flyers a shop prints, and who gets which.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DataDir = Annotated[
    Path | None, typer.Option(help="Where data is kept.  [default: FLYERKIT_DATA_DIR or ./flyerkit-data]")
]
Incomplete = Annotated[bool, typer.Option("--incomplete", help="Go on although some files are missing.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]
Source = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Ratings or purchases.")]
Size = Annotated[int | None, typer.Option(help="Items on a flyer.  [default: 12]")]
Seed = Annotated[int | None, typer.Option(help="The same file, settings and seed give the same result.")]
Strategy = Annotated[
    str | None, typer.Option(help="How a rating method joins its members' ratings.  [default: average]")
]
ReadFields = Annotated[
    list[str] | None, typer.Option(metavar="FIELD=VALUE", help="How to read the file, such as date_order=day-first.")
]


@cli.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    """Migrate, then run the API, a worker and the scheduler together."""
    processes.serve(processes.prepare(data_dir), host, port)


@cli.command()
def demo(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    """Serve, with a generated shop and its flyers."""
    os.environ.setdefault("FLYERKIT_LOG_LEVEL", "WARNING")  # or the log would scroll the key away
    backend = processes.prepare(data_dir)
    processes.serve(backend, host, port, lambda address: load_demo(backend, address))


@cli.command()
def api(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    """Run the API alone."""
    processes.run_api(processes.open_backend(data_dir), host, port)


@cli.command()
def worker(data_dir: DataDir = None) -> None:
    """Run a Celery worker alone."""
    processes.run_worker(processes.open_backend(data_dir))


@cli.command()
def scheduler(data_dir: DataDir = None) -> None:
    """Run the scheduler alone: it fires schedules, recovers lost jobs and prunes."""
    processes.run_scheduler(processes.open_backend(data_dir))


@cli.command()
def migrate(data_dir: DataDir = None, incomplete: Incomplete = False) -> None:
    """Bring the database's schema up to date."""
    processes.migrate(processes.open_backend(data_dir), incomplete)


@cli.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    data_dir: DataDir = None,
    incomplete: Incomplete = False,
) -> None:
    """Copy the database and the stored files to a folder, while the service runs."""
    backups.back_up(processes.open_backend(data_dir), folder, incomplete)
    print(f"Backed up to {folder}")


@cli.command()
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
    restored = backups.restore(processes.open_backend(data_dir), folder, journal, incomplete)
    print(f"Restored from {folder}")
    if restored.journals:
        places = " and ".join(restored.journals)
        print(f"Later changes of consent and keys, replayed from {places}: {restored.replayed:,}")
    known_until = f"{restored.last_entry:%Y-%m-%d %H:%M} UTC" if restored.last_entry else "the backup"
    print(
        f"{'' if restored.journals else 'No later journal was found. '}"
        f"No suppression, erasure or revocation since {known_until} is known. If a data folder or backup with later "
        "ones survives, restore again into an empty database, with --journal."
    )


@cli.command()
def run(
    file: Source,
    groups: Annotated[int, typer.Option(help="How many different flyers can be printed.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write to.")],
    size: Size = None,
    method: Annotated[str | None, typer.Option(help="[default: best-response]")] = None,
    strategy: Strategy = None,
    seed: Seed = None,
    items: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Item attributes.")] = None,
    users: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Customer attributes.")] = None,
    offers: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Offers, with their days.")] = None,
    starts: Annotated[str | None, typer.Option(help="The flyer's first day, such as 2026-03-02.")] = None,
    ends: Annotated[str | None, typer.Option(help="Its last day.")] = None,
    settings: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="A campaign's JSON, for rules, hold-outs and the look in print."
        ),
    ] = None,
    for_print: Annotated[
        bool, typer.Option("--print", help="Also write the PDF and the printer's other files.")
    ] = False,
    pictures: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A zip of the items' pictures and the logo.")
    ] = None,
    confirm_prices: Annotated[
        bool, typer.Option("--confirm-prices", help="Print the prices that were read off receipts too.")
    ] = False,
    currency: Annotated[str | None, typer.Option(help="Such as GBP.  [default: as the files say]")] = None,
    locale: Annotated[str | None, typer.Option(help="How prices are written, such as de_DE.")] = None,
    time_zone: Annotated[str | None, typer.Option(help="Such as Europe/London.  [default: UTC]")] = None,
    read: ReadFields = None,
    read_items: ReadFields = None,
    read_users: ReadFields = None,
    read_offers: ReadFields = None,
) -> None:
    """Write flyers.csv and mailing-list.csv, with no server."""
    sources = [
        ("interactions", file, read),
        ("items", items, read_items),
        ("users", users, read_users),
        ("offers", offers, read_offers),
    ]
    chosen = {"groups": groups, "flyer_size": size, "method": method, "strategy": strategy, "seed": seed}
    shop = {"currency": currency, "locale": locale, "time_zone": time_zone}
    output = offline.Output(out, for_print, pictures, confirm_prices)
    offline.write_edition(
        [offline.source(*each) for each in sources if each[1]],
        chosen,
        settings,
        shop,
        {"starts": starts, "ends": ends},
        output,
    )


@cli.command()
def evaluate(
    file: Source,
    method: Annotated[list[str] | None, typer.Option(help="Repeat it for several.  [default: all]")] = None,
    groups: Annotated[
        list[int] | None, typer.Option(help="Repeat it for several.  [default: 20, 50, 200, 500]")
    ] = None,
    size: Size = None,
    strategy: Strategy = None,
    folds: Annotated[int | None, typer.Option(help="[default: 5]")] = None,
    seed: Seed = None,
    read: ReadFields = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Cross-validate methods on a ratings file: RMSE and hits by number of groups, with Welch's t-tests."""
    chosen = {
        "methods": method,
        "groups": groups,
        "flyer_size": size,
        "strategy": strategy,
        "folds": folds,
        "seed": seed,
    }
    offline.print_evaluation(offline.source("interactions", file, read), chosen, as_json)


def main() -> None:
    memory.collect_less()
    try:
        cli()
    except FlyerkitError as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        sys.exit(f"Error: {explain(error)}")
