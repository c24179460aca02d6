"""Drop in a file, see how it will be read, and import it.

The browser sends the file again for each step, so no customer data waits on the server between them.
"""

import json
from datetime import UTC
from typing import Any, get_args
from zoneinfo import ZoneInfo

from fastapi import Response
from pydantic import ValidationError

from app.console.forms import REFUSALS, WHOLE, Form
from app.console.rendering import go_to, render
from app.console.routing import Posted, UploadRoute, router
from app.errors import BadInput
from app.formats.read.column_names import column_names
from app.formats.read.destination import Destination
from app.formats.read.headings import patterns_for
from app.formats.read.options import Ambiguous, ReadOptions, Role, TableName
from app.formats.read.report import Preview
from app.services.common.fields import BadField, Name
from app.services.datasets import datasets, imports, undo
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Numbered, Stores

pages, uploads = router(), router(UploadRoute)
NO_COLUMN = "(none)"


@pages.get("/import")
def import_page(
    backend: Stores, dataset: Name = "", table: TableName = "interactions", again: Name = "", answer: str = ""
) -> Response:
    """`again` is an import that failed, whose choices are filled in."""
    fields = _fields_of(*imports.import_request(backend, again)) if again else {"dataset": dataset, "table": table}
    return _page(backend, _answered(Form.of([*fields.items(), ("answer", answer)])), [])


def _fields_of(dataset: str, options: ReadOptions, mode: imports.Mode, days: imports.Days) -> dict[str, Any]:
    given = options.model_dump(exclude_defaults=True) | days.model_dump(mode="json", exclude_none=True)
    fields = {name: "on" if value is True else value for name, value in given.items()}
    fields |= {f"columns.{role}": column or NO_COLUMN for role, column in options.columns.items()}
    return fields | {
        "dataset": dataset,
        "names": ",".join(options.names),
        "statuses": ",".join(map("=".join, options.statuses.items())),
        "replace": "on" if mode == "replace" else "",
    }


@uploads.post("/import")
def preview_or_import(backend: Stores, posted: Posted) -> Response:
    form = _answered(Form(posted))
    if not form.text("name") and form.text("action") != "import":
        form = form.with_values([("name", form.file_name.partition(".")[0])])
    preview, options = None, ReadOptions()
    try:
        options = _options(form)
        dataset = form.text("dataset") or _new_destination(form)
        whole = form.text("replace") and not form.text("starts")
        preview = imports.preview_import(backend, form.file(), options, dataset, "replace" if whole else "append")
        if form.text("action") == "import":
            return go_to("jobs", _import(backend, form, options, preview).id)
    except Ambiguous as doubt:
        return _page(backend, form, column_names(form.file(), options), doubt=doubt)
    except (ValidationError, BadField) as error:
        form.refused(error, near="ends" if form.given("starts", "ends") else WHOLE)
    except REFUSALS as error:  # it is about the file, whichever options it suggests
        form.faults[WHOLE] = str(error)
    if preview:
        return _page(backend, form, preview.layout.columns, preview)
    return _page(backend, form, column_names(form.file(), options) if form.file_name else [])


@pages.post("/datasets/{dataset:id}/imports/{number}/undo")
def undo_import(backend: Stores, dataset: Named, number: Numbered) -> Response:
    undo.undo_import(backend, dataset, number)
    return go_to("datasets", dataset)


def _import(backend: Backend, form: Form, options: ReadOptions, preview: Preview) -> jobs.Job:
    name, days = (
        form.text("dataset"),
        imports.Days.model_validate(form.given("starts", "ends") if form.text("replace") else {}),
    )
    if not name:
        name = form.new_name(datasets.dataset_kinds(backend))
        if preview.kind is None or options.table != "interactions":
            raise BadInput("A dataset starts with its purchases or ratings. Add items and customers afterwards.")
        settings = datasets.DatasetSettings(kind=preview.kind, time_zone=form.text("time_zone"))
        datasets.put_dataset(backend, name, settings)
    mode: imports.Mode = "replace" if form.text("replace") else "append"
    return jobs.submit(backend, imports.queue_import(backend, name, form.file(), options, mode, days, form.file_name))


def _new_destination(form: Form) -> Destination:
    """With no kind chosen, the file's columns tell it."""
    checked = datasets.DatasetSettings.model_validate({"kind": "purchases"} | form.given("kind", "time_zone"))
    return Destination(checked.kind if form.text("kind") else None, time_zone=checked.time_zone)


def _shown(row: dict[str, Any], zone: str | None) -> dict[str, Any]:
    """With its attributes, and its time as the shop's clocks showed it."""
    time = row.get("timestamp") and row["timestamp"].replace(tzinfo=UTC).astimezone(ZoneInfo(zone or "UTC"))
    return (
        row
        | {"extra": row | json.loads(row["extra"] or "{}")}
        | ({"timestamp": f"{time:%Y-%m-%d %H:%M}"} if time else {})
    )


def _answered(form: Form) -> Form:
    """The form with the answer to a question about the file, such as `columns=user=Card`, put in its field."""
    name, _, value = form.text("answer").partition("=")
    answers = [(name, "on" if value == "true" else value)]
    if name == "columns":
        pairs = (pair.partition("=") for pair in value.split(","))
        answers = [(f"columns.{role}", column or NO_COLUMN) for role, _, column in pairs]
    return form.with_values(answers)


def _options(form: Form) -> ReadOptions:
    given: dict[str, Any] = {name: form.text(name) for name in ReadOptions.model_fields if form.text(name)}
    chosen = {role: form.text(f"columns.{role}") for role in get_args(Role)}
    given["columns"] = {role: "" if column == NO_COLUMN else column for role, column in chosen.items() if column}
    return ReadOptions(**given)


def _page(
    backend: Backend, form: Form, columns: list[str], preview: Preview | None = None, doubt: Ambiguous | None = None
) -> Response:
    name = form.text("dataset")
    summary = datasets.get_summary(backend, name) if name else None
    kind, zone = (summary.kind, summary.time_zone) if summary else (None, form.text("time_zone"))
    table = next((each for each in get_args(TableName) if each == form.text("table")), "interactions")
    unused = {"ratings": "quantity", "purchases": "rating", None: ""}[kind]
    return render(
        "import",
        form,
        table=table,
        kind=preview.kind if preview else kind,
        roles=[role for role in patterns_for(table) if role != unused],
        columns=columns,
        preview=preview,
        rows=[_shown(row, zone) for row in preview.rows] if preview else [],
        doubt=doubt,
        no_column=NO_COLUMN,
        time_zones=datasets.time_zones(),
    )
