"""Typeset the flyers as a PDF, or one page as a picture. Users' text reaches flyer.typ as JSON, never as markup."""

import io
import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import chain
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

import typst
from PIL import Image

from app.errors import TooLarge
from app.formats.write.cards import LONGEST_TITLE
from app.formats.write.colours import SRGB, open_press
from app.formats.write.flyers import Flyers, PrintSettings, one_line
from app.formats.write.fonts import Fonts
from app.formats.write.layout import Layout, Page, every_page
from app.formats.write.shapes import SMALLEST, Picture, Shape, Tag, Words

TEMPLATE = Path(__file__).with_name("flyer.typ")
MAX_ITEMS = 12_000
MAX_SECONDS = 300
MAX_PRICE = 60
CHUNK_BYTES = 2**20
PRINT_DPI = 300
MARK_GAP, MARK_LENGTH = 3, 5  # in millimetres. A crop mark starts outside the bleed, and at least this far from the cut
_one_pdf, _one_page = threading.Lock(), threading.Lock()  # a document is built in memory

ReadPicture = Callable[[str, int], bytes]  # an sRGB JPEG, by its file name and the pixels that its longest side needs


class Misfits(NamedTuple):
    cut_titles: list[str]  # items
    small_type: list[str]  # texts that are never cut, and fit only below the smallest size


class Typesetter:
    """It refuses a font or a profile that cannot be used."""

    def __init__(self, settings: PrintSettings, font_folder: Path | None, profile_folder: Path | None) -> None:
        self.settings, self.fonts = settings, Fonts(settings.font, font_folder)
        self.press = open_press(settings.profile, profile_folder)
        self.palette = self.press.palette(settings.colour)

    def require_printable(self, flyers: Flyers) -> None:
        items = {printed.item: printed for printed in chain(*flyers.versions.values())}
        texts = self.settings.wording | {"the dates": flyers.dates.span}
        for item, printed in items.items():
            if max(len(printed.price), len(printed.was_price)) > MAX_PRICE:
                raise TooLarge(f"The price of item {item!r} is longer than {MAX_PRICE} characters.")
            texts[f"item {item!r}"] = printed.title + printed.price + printed.was_price + printed.category
        headings = {printed.heading for printed in chain(*flyers.versions.values())}
        self.fonts.require_glyphs(texts | {f"the heading {each!r}": each for each in sorted(headings)})

    def pdf(self, flyers: Flyers, read_picture: ReadPicture, made: datetime) -> Iterator[bytes]:
        """Every version as PDF/X-4, in chunks. The same flyers and date give the same bytes."""
        if (total := sum(map(len, flyers.versions.values()))) > MAX_ITEMS:
            raise TooLarge(f"One PDF holds at most {MAX_ITEMS:,} items, and this has {total:,}. Ask for each version.")
        self.require_printable(flyers)
        bleed, pages = self.settings.bleed_mm, list(every_page(flyers))
        marks = (max(bleed, MARK_GAP), max(bleed, MARK_GAP) + MARK_LENGTH) if self.settings.crop_marks else None
        job = {
            "palette": self.palette,
            "surround": marks[1] + 1 if marks else bleed,
            "picture_ending": ".pdf",
            "font_folders": self.fonts.folders,
            "standard": {
                "title": one_line(self.settings.headline) or "Flyers",
                "made": made.isoformat(timespec="seconds"),
                "bleed": bleed,
                "marks": marks,
                "picture_profile": str(SRGB),
                "press_profile": str(self.press.path),
                "condition": self.press.condition,
                "description": self.press.description,
            },
        }
        with _one_pdf, self._source(pages, job) as source:
            _write_pictures(source.parent, pages, read_picture, PRINT_DPI)
            target = source.with_name("flyers.pdf")
            command = [sys.executable, "-P", "-m", "app.formats.write.typeset", str(source), str(target)]
            subprocess.run(command, check=True, timeout=MAX_SECONDS)
            with target.open("rb") as file:
                pdf = mmap(file.fileno(), 0, access=ACCESS_READ)  # outlives the folder
        return iter(lambda: pdf.read(CHUNK_BYTES), b"")

    def page_image(self, flyers: Flyers, page: Page, read_picture: ReadPicture, pixels: int) -> bytes:
        """The trimmed page as a WebP picture of about so many pixels a side, in the colours that its inks give."""
        pages, (width, height) = [Layout(flyers).shapes(page)], self.settings.trimmed_mm
        dpi = 25.4 * pixels / (width * height) ** 0.5
        palette = {name: self.press.on_screen(inks) for name, inks in self.palette.items()}
        with _one_page, self._source(pages, {"palette": palette}) as source:
            _write_pictures(source.parent, pages, read_picture, dpi)
            png = typst.compile(source, font_paths=self.fonts.found, format="png", ppi=dpi)
        assert isinstance(png, bytes)
        webp = io.BytesIO()
        Image.open(io.BytesIO(png)).convert("RGB").save(webp, "WEBP", quality=88, method=1)
        return webp.getvalue()

    def misfits(self, flyers: Flyers, shapes: Iterable[Shape]) -> Misfits:
        """Only the doubtful shapes are measured."""
        cut = {each.item for each in chain(*flyers.versions.values()) if len(one_line(each.title)) > LONGEST_TITLE}
        found: dict[str, set[str]] = {"cut": cut, "small": set()}
        doubtful: set[Shape] = {
            replace(each, box=each.box._replace(x=0, y=0))
            for each in shapes
            if isinstance(each, Words | Tag) and each.may_overflow
        }
        if doubtful:
            with _one_page, self._source([list(doubtful)], {"palette": self.palette}) as source:
                faults = typst.query(source, "<fault>", field="value", font_paths=self.fonts.found)
            for fault, subject in json.loads(faults):
                found[fault].add(subject)
        return Misfits(sorted(found["cut"]), sorted(found["small"]))

    @contextmanager
    def _source(self, pages: Sequence[list[Shape]], job: Mapping[str, Any]) -> Iterator[Path]:
        """The template in a folder of its own, beside its data."""
        shapes: dict[tuple[Any, ...], int] = {}
        placed = [
            [
                (each.box.x, each.box.y, shapes.setdefault(_unplaced(each), len(shapes)))
                for each in page
                if not isinstance(each, Words) or each.text
            ]
            for page in pages
        ]
        data = {
            "size": self.settings.trimmed_mm,
            "surround": 0,
            "smallest": SMALLEST,
            "fonts": self.fonts.families,
            "picture_ending": ".jpg",
            "shapes": [(kind, width, height, dict(fields)) for kind, width, height, fields in shapes],
            "pages": placed,
        }
        with tempfile.TemporaryDirectory(prefix="flyerkit-") as folder:
            Path(folder, "data.json").write_text(json.dumps({**data, **job}))
            yield Path(shutil.copy(TEMPLATE, folder))


def _unplaced(shape: Shape) -> tuple[Any, ...]:
    fields = tuple((name, value) for name, value in vars(shape).items() if name != "box")
    return type(shape).__name__, round(shape.box.width, 3), round(shape.box.height, 3), fields


def _write_pictures(folder: Path, pages: Sequence[list[Shape]], read_picture: ReadPicture, dpi: float) -> None:
    sides: dict[str, float] = {}
    for each in chain(*pages):
        if isinstance(each, Picture):
            sides[each.file] = max(sides.get(each.file, 0), each.box.width, each.box.height)
    for name, side in sides.items():
        (folder / f"{name}.jpg").write_bytes(read_picture(name, round(side / 25.4 * dpi)))
