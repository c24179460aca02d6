"""Commands with no server. They run the service's own jobs, in this process, on a database that is then thrown away."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Json, TypeAdapter
from rich.console import Console
from rich.progress import Progress

from app.cli.compiled import keep_compiled_engine_in
from app.cli.tables import evaluation_tables
from app.errors import BadInput
from app.formats.read.destination import Destination
from app.formats.read.options import ReadOptions
from app.formats.read.table import preview
from app.services.campaigns import campaigns
from app.services.campaigns.settings import CampaignSettings
from app.services.datasets import datasets, imports, pictures
from app.services.editions.build_job import EditionResult
from app.services.editions.editions import get_edition
from app.services.editions.requests import EditionRequest, queue_edition
from app.services.evaluation import requests
from app.services.jobs import jobs
from app.services.jobs.runner import run_job
from app.services.printing import checks, exports
from app.services.printing.flyer_files import picture_files
from app.services.printing.order import open_order
from app.settings import Settings
from app.storage.backend import Backend
from app.storage.tables import metadata

NAME = "file"
BY_DEFAULT = ("flyers.csv", "mailing-list.csv")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@dataclass(frozen=True)
class Source:
    path: Path
    options: ReadOptions


def source(table: str, path: Any, fields: list[str] | None) -> Source:
    pairs = [field.partition("=") for field in fields or []]
    return Source(path, ReadOptions.model_validate({name: value for name, _, value in pairs} | {"table": table}))


@dataclass(frozen=True)
class Output:
    folder: Path
    for_print: bool
    pictures: Path | None
    confirm_prices: bool


def write_edition(
    sources: list[Source],
    chosen: dict[str, Any],
    settings_file: Path | None,
    shop: dict[str, Any],
    dates: dict[str, Any],
    out: Output,
) -> None:
    if not out.for_print and (out.pictures or out.confirm_prices):
        raise BadInput("--pictures and --confirm-prices are for the printer's files. Add --print.")
    saved = TypeAdapter(Json[dict[str, Any]]).validate_python(settings_file.read_bytes()) if settings_file else {}
    settings = CampaignSettings.model_validate(saved | _given(chosen) | {"dataset": NAME})
    asked = EditionRequest.model_validate(dates)
    out.folder.mkdir(parents=True, exist_ok=True)
    with _loaded(sources, _given(shop)) as backend:
        if out.pictures:
            with out.pictures.open("rb") as file:
                upload = pictures.upload_pictures(backend, NAME, file, file_name=out.pictures.name)
            console.print(
                f"{out.pictures.name}: {upload.stored:,} pictures, of which {upload.matched:,} belong to an item"
            )
        campaigns.put_campaign(backend, NAME, settings)
        result = EditionResult(**_finish(backend, queue_edition(backend, NAME, asked)))
        print_notes: list[str] = []
        if out.for_print:  # the check lays out every page
            check = checks.confirm_prices(backend, NAME, None, checks.Confirmation() if out.confirm_prices else None)
            print_notes += _print_notes(check, out)
        order = open_order(backend, NAME, None)
        withheld = [name for name, carried in order.customer_columns.items() if not carried]
        customers = order.customer_copies
        control_group = get_edition(backend, NAME, None).control_group
        for_printer = [name for name, export in exports.EXPORTS.items() if export.for_printer]
        names = for_printer if out.for_print else BY_DEFAULT
        for name in [*names, *(["control-list.csv"] if settings.holdout.no_flyer else [])]:
            # Before the file is opened, so that a refusal leaves no empty one.
            chunks = exports.open_export(backend, NAME, name, audience="proof" if out.for_print else "shop").chunks
            with (out.folder / name).open("wb") as file:
                file.writelines(chunks)
        if out.for_print:  # the data-merge file names them
            for name, chunks in picture_files(order).items():
                (out.folder / name).write_bytes(b"".join(chunks))
    for item in result.non_merchandise:
        console.print(f"Left out as non-merchandise: {item.item} {item.title or ''} ({item.reason})")
    for note in (*result.notes, *print_notes):
        console.print(note)
    for each in result.reach:
        console.print(f"Item {each.item} reaches {each.pieces:,} pieces, at a cost of {each.hits_lost or 0:,.1f} hits.")
    if result.expected_hits is not None and (span := result.expected_hits_range):
        console.print(
            f"Expected hits a piece: {result.expected_hits:.2f}, probably from {span[0]:.2f} to {span[1]:.2f}."
        )
    if control_group:
        console.print(control_group.summary)
    if withheld:
        left_off = ", ".join(withheld)
        console.print(f"Left off the mailing list, unless `customer_attributes` in --settings names them: {left_off}")
    console.print(f"Wrote {result.groups:,} flyers for {customers:,} customers to {out.folder}")


def _print_notes(check: checks.PrintCheck, out: Output) -> Iterator[str]:
    if check.inferred_prices and not check.prices_confirmed:
        yield (
            f"Prices read off receipts, and left blank in print: {len(check.inferred_prices):,}. "
            "Check them in flyers.csv, then add --confirm-prices."
        )
    faults = {
        "no price": check.without_price,
        "wording for a price": [f"{each.item} ({each.printed})" for each in check.worded_prices],
        "no title": check.without_title,
        "a title that is cut": check.cut_titles,
        "no picture": check.without_picture if out.pictures else [],
        "no room for its picture": check.omitted_pictures,
        "a picture that will look blurred": [each.item or "the logo" for each in check.small_pictures],
    }
    for fault, items in faults.items():
        if items:
            yield f"Items with {fault}: {len(items):,}, such as {', '.join(items[:5])}"
    if check.small_type:
        yield f"Printed too small to read well: {'; '.join(check.small_type[:5])}"
    if check.without_currency:
        yield "Prices print with no currency. Add --currency."
    if not check.address_columns:
        yield "The mailing list has no addresses. Add them with --users."
    if check.duplicate_pieces:
        yield (
            f"Pieces to an address that already gets one: {check.duplicate_pieces:,}. "
            f"To send one, set rules.household in --settings to {json.dumps(check.address_columns)}."
        )


def print_evaluation(ratings: Source, chosen: dict[str, Any], as_json: bool) -> None:
    settings = requests.EvaluationSettings.model_validate(_given(chosen))
    with _loaded([ratings], {}) as backend:
        result = _finish(backend, requests.queue_evaluation(backend, NAME, settings))
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        Console().print(*evaluation_tables(result))


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@contextmanager
def _loaded(sources: list[Source], shop: dict[str, Any]) -> Iterator[Backend]:
    kind = preview(sources[0].path, sources[0].options, Destination()).kind
    with tempfile.TemporaryDirectory(prefix="flyerkit-") as folder:
        keep_compiled_engine_in(Path(folder))
        # Of the environment only the fonts and profiles count, never a database that it names.
        folders = Settings().model_dump(include={"font_dir", "profile_dir"})
        backend = Backend(Settings.model_construct(data_dir=Path(folder), **folders))
        metadata.create_all(backend.db.engine)  # quicker than the migrations, and the same schema
        datasets.put_dataset(backend, NAME, datasets.DatasetSettings.model_validate({"kind": kind, **shop}))
        for each in sources:
            with each.path.open("rb") as file:
                report = _finish(backend, imports.queue_import(backend, NAME, file, each.options, "append"))
            _describe(each.path, imports.ImportReport(**report))
        yield backend


def _finish(backend: Backend, job: jobs.Job) -> dict[str, Any]:
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(job.kind, total=1)
        run_job(backend, job.id, lambda share, stage: bar.update(task, completed=share, description=stage))
    job = jobs.get_job(backend, job.id)
    if job.error or job.result is None:
        raise BadInput(job.error)
    return job.result


def _describe(path: Path, report: imports.ImportReport) -> None:
    counts = {"stored": report.stored, "replaced by a later row": report.replaced}
    counts |= {f"skipped ({reason})": count for reason, count in report.skipped.items()}
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    console.print(f"{path.name}: {report.rows:,} rows: {outcomes}")
    console.print("  " + ", ".join(f"{role} = {column}" for role, column in report.layout.roles.items()))
    for note in (*report.layout.notes, *report.notes):
        console.print(f"  {note}")
