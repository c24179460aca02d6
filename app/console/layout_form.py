"""The Print page's form of a campaign's `print` settings."""

from typing import Any

from app.console.forms import Form, as_text
from app.formats.write.flyers import PrintSettings

BY = " × "  # between the width and height of a page size that has no name
SWITCHES, TABLES = ("crop_marks", "back"), ("headings", "seeds")
TEXTS = [name for name in PrintSettings.model_fields if name not in (*SWITCHES, *TABLES)]


def to_form(layout: PrintSettings, sections: list[str], columns: list[str]) -> Form:
    """With a heading for each section, and a row of the list's `columns` for each seed and for one more."""
    size = layout.page_size if isinstance(layout.page_size, str) else BY.join(map(as_text, layout.page_size))
    pairs = [(name, size if name == "page_size" else getattr(layout, name)) for name in TEXTS]
    pairs += [(name, "on") for name in SWITCHES if getattr(layout, name)]
    for section in dict.fromkeys([*sections, *layout.headings]):
        pairs += [("headings.section", section), ("headings.text", layout.headings.get(section))]
    columns = list(dict.fromkeys([*columns, *(name for seed in layout.seeds for name in seed)]))
    pairs += [("seeds.column", name) for name in columns]
    pairs += [("seeds.cell", seed.get(name)) for seed in (*layout.seeds, {}) for name in columns]
    return Form.of([*pairs, ("shown", layout.model_dump_json())])


def from_form(form: Form, present: PrintSettings) -> PrintSettings:
    """Only what was changed on the page is applied, so that a stale page undoes nobody's work."""
    typed: dict[str, Any] = {name: form.text(name).replace("\r\n", "\n") for name in TEXTS if name in form.values}
    if not typed:
        return present
    if BY in typed.get("page_size", ""):
        typed["page_size"] = typed["page_size"].split(BY)
    typed |= {name: form.text(name) == "on" for name in SWITCHES}
    typed["headings"] = {row["section"]: row["text"] for row in form.rows("headings") if row["text"].strip()}
    typed["seeds"] = list(filter(None, map(_seed, seed_rows(form))))
    shown = PrintSettings.model_validate_json(form.text("shown")) if form.text("shown") else present
    edited = PrintSettings.model_validate(dict(shown) | typed)
    return present.model_copy(update={name: value for name, value in edited if value != getattr(shown, name)})


def seed_rows(form: Form) -> list[list[tuple[str, str]]]:
    """For each seed, its columns with their cells."""
    columns, cells = form.texts("seeds.column"), form.texts("seeds.cell")
    starts = range(0, len(cells), len(columns)) if columns else ()
    return [list(zip(columns, cells[start:], strict=False)) for start in starts]


def _seed(row: list[tuple[str, str]]) -> dict[str, str]:
    return {column: cell.strip() for column, cell in row if cell.strip()}
