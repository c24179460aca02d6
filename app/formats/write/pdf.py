"""The flyers as a PDF. Users' text reaches flyer.typ as JSON, so it is never read as markup."""

import json
import math
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from app.errors import TooLarge
from app.formats.write.flyers import PAGE_ITEMS, Flyers, PrintedItem, PrintSettings, one_line
from app.formats.write.fonts import Fonts

TEMPLATE = Path(__file__).with_name("flyer.typ")
SCRIPT = Path(__file__).with_name("typeset.py")
MAX_ITEMS = 12_000
MAX_SECONDS = 300
MAX_TITLE, MAX_CATEGORY, MAX_PRICE = 240, 40, 60
CHUNK_BYTES = 2**20
_one_at_a_time = threading.Lock()  # a document is built in memory


def pdf_chunks(
    flyers: Flyers, settings: PrintSettings, pictures: Mapping[str, Iterable[bytes]], font_folder: Path | None
) -> Iterator[bytes]:
    """Return the PDF in chunks. `pictures` are RGB JPEGs, keyed by `PrintedItem.picture`."""
    if (total := sum(map(len, flyers.values()))) > MAX_ITEMS:
        raise TooLarge(f"One PDF holds at most {MAX_ITEMS:,} items, and this has {total:,}. Ask for each version.")
    items = {printed.item: printed for printed in chain(*flyers.values())}
    cards = {item: _card(printed) for item, printed in items.items()}
    wording = {name: one_line(getattr(settings, name)) for name in ("headline", "subline", "small_print")}
    fonts = Fonts(settings.font, font_folder)
    fonts.require_glyphs(
        {f"the {name.replace('_', ' ')}": text for name, text in wording.items()}
        | {f"item {item!r}": card["title"] + card["price"] + card["category"] for item, card in cards.items()}
    )
    data = wording | {
        "size": settings.trimmed_mm,
        "bleed": settings.bleed_mm,
        "colour": settings.colour,
        "fonts": fonts.families,
        "pages": [
            page for version, shown in flyers.items() for page in _pages(version, [cards[each.item] for each in shown])
        ],
    }
    pdf = _typeset(data, pictures, fonts)
    return iter(lambda: pdf.read(CHUNK_BYTES), b"")


def _typeset(data: dict[str, Any], pictures: Mapping[str, Iterable[bytes]], fonts: Fonts) -> mmap:
    with _one_at_a_time, tempfile.TemporaryDirectory(prefix="flyerkit-") as folder:
        for name, content in pictures.items():
            Path(folder, f"{name}.jpg").write_bytes(b"".join(content))  # the script turns it into {name}.pdf
        Path(folder, "data.json").write_text(json.dumps(data))
        source, target = shutil.copy(TEMPLATE, folder), Path(folder, "flyers.pdf")
        subprocess.run([sys.executable, "-P", SCRIPT, source, target, *fonts.folders], check=True, timeout=MAX_SECONDS)
        with target.open("rb") as file:
            return mmap(file.fileno(), 0, access=ACCESS_READ)  # outlives the folder


def _card(printed: PrintedItem) -> dict[str, str]:
    if len(printed.price) > MAX_PRICE:
        raise TooLarge(f"The price of item {printed.item!r} is longer than {MAX_PRICE} characters.")
    return {
        "title": _shortened(printed.title, MAX_TITLE),
        "price": one_line(printed.price),
        "category": _shortened(printed.attributes.get("category", "").partition("|")[0].upper(), MAX_CATEGORY),
        "picture": printed.picture and f"{printed.picture}.pdf",
    }


def _shortened(text: str, most: int) -> str:
    line = " ".join(filter(None, one_line(text).split(" ")))
    return line if len(line) <= most else line[: most - 1] + "…"


def _pages(version: str, cards: list[dict[str, str]]) -> list[dict[str, Any]]:
    """A flyer that needs several pages is spread evenly over them."""
    count = math.ceil(len(cards) / PAGE_ITEMS)
    return [
        {
            "code": version if count == 1 else f"{version} · {page + 1}/{count}",
            "cards": cards[page * len(cards) // count : (page + 1) * len(cards) // count],
        }
        for page in range(count)
    ]
