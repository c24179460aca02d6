"""The files of an edition. The API, the console and `flyerkit run` offer whatever EXPORTS lists."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from app.errors import NotFound
from app.formats.write.archive import zip_chunks
from app.services.printing import handovers
from app.services.printing.flyer_files import data_merge_txt, flyers_csv, flyers_pdf, picture_files, quantities_csv
from app.services.printing.mailing_list import control_list_csv, mailing_list_csv
from app.services.printing.order import Audience, PrintOrder, open_order
from app.storage.backend import Backend


@dataclass(frozen=True)
class Export:
    description: str
    media_type: str
    write: Callable[[PrintOrder], Iterator[bytes]]  # any refusal comes from the call, never from the chunks
    for_readers: bool = False
    for_printer: bool = True
    shows_flyers: bool = False


@dataclass(frozen=True)
class Download:
    name: str
    media_type: str
    edition: int
    handover: int | None
    chunks: Iterator[bytes]

    @property
    def headers(self) -> dict[str, str]:
        headers = {"Content-Disposition": f'attachment; filename="{self.name}"', "X-Edition": str(self.edition)}
        return headers | ({"X-Handover": str(self.handover)} if self.handover else {})


def _print_zip(order: PrintOrder) -> Iterator[bytes]:
    order.audience = "printer"
    wanted = {name: export for name, export in EXPORTS.items() if export.for_printer and export.write is not _print_zip}
    files = {name: export.write(order) for name, export in wanted.items()}
    return zip_chunks(files | picture_files(order))


# The zip writes them in this order. The PDF is first since it can be refused, and the quantities use the list's count.
EXPORTS = {
    "flyers.pdf": Export(
        "Every version, laid out for print as PDF/X-4.", "application/pdf", flyers_pdf, shows_flyers=True
    ),
    "data-merge.txt": Export(
        "A row for each version, to fill your own InDesign layout.",
        "text/plain; charset=utf-16",
        data_merge_txt,
        shows_flyers=True,
    ),
    "flyers.csv": Export(
        "Each group's items with all their columns, costs too. The copy in the zip has only those meant for print.",
        "text/csv",
        flyers_csv,
        for_readers=True,
    ),
    "mailing-list.csv": Export(
        "Who gets which version, with names and addresses. The edition is kept from then on.",
        "text/csv",
        mailing_list_csv,
    ),
    "print-quantities.csv": Export(
        "How many copies of each version the mailing list needs.", "text/csv", quantities_csv
    ),
    "control-list.csv": Export(
        "Those held out with no flyer. It is for the shop, and not in the zip.",
        "text/csv",
        control_list_csv,
        for_printer=False,
    ),
    "print.zip": Export(
        "All that the printer needs, with the pictures.", "application/zip", _print_zip, shows_flyers=True
    ),
}


def open_export(
    backend: Backend,
    campaign: str,
    name: str,
    number: int | None = None,
    version: str | None = None,
    audience: Audience = "shop",
    handover: int | None = None,
) -> Download:
    """One of EXPORTS, of the live edition or `number`, for all versions or one, as it is or as it was handed over."""
    if name not in EXPORTS:
        raise NotFound(f"There is no export named {name!r}. There are: {', '.join(EXPORTS)}.")
    order, export = open_order(backend, campaign, number, version, audience), EXPORTS[name]
    if handover:
        handovers.as_handed_over(order, handover)
    order.versions  # noqa: B018 (an unknown version is refused before any chunk is sent)
    chunks = export.write(order)
    if export.for_printer and not export.for_readers:
        handover = handover or handovers.record(order, export.shows_flyers)
    return Download(name, export.media_type, order.edition.number, handover, chunks)
