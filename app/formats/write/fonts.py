"""The fonts that a PDF may use: those that ship with flyerkit, and those in the operator's folder."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import typst
from fontTools.ttLib import TTFont  # type: ignore[import-untyped]

from app.errors import BadInput
from app.formats.write.flyers import one_line

SHIPPED = Path(__file__).with_name("fonts")
SHIPPED_FAMILY = "Inter"
MAX_FAULTS = 5
RESTRICTED_LICENCE = 2  # in the embedding bits of the OS/2 table
COLOUR_TABLES = ("COLR", "CBDT", "sbix", "SVG ")
ZERO_WIDTH = re.compile(r"[\u00ad\ufeff\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f]")


class Fonts:
    def __init__(self, family: str, folder: Path | None) -> None:
        if folder and not folder.is_dir():
            raise BadInput(f"FLYERKIT_FONT_DIR names {str(folder)!r}, which is not a folder.")
        self.folders = [str(each) for each in (folder, SHIPPED) if each]
        # System fonts are excluded, so that a flyer looks the same on every machine.
        self.found = typst.Fonts(False, False, self.folders)
        self._files = [font for font in self.found.fonts() if font.path]
        unfit = {font.family.casefold(): fault for font in self._files if (fault := _read(font).fault)}
        families = [name for name in self.found.families() if name.casefold() not in unfit]
        if family.casefold() in unfit:
            raise BadInput(f"The font {family!r} cannot be printed: {unfit[family.casefold()]}.")
        if family.casefold() not in (name.casefold() for name in families):
            raise BadInput(f"There is no font {family!r} in FLYERKIT_FONT_DIR. There is: {', '.join(families[:20])}.")
        self.families = list(dict.fromkeys([family, SHIPPED_FAMILY, *families]))

    def require_glyphs(self, texts: dict[str, str]) -> None:
        """Refuse characters that no font has, which typst would silently draw as boxes. Keys name texts in errors."""
        lacking = {character for character in set(one_line("".join(texts.values()))) if not _is_invisible(character)}
        for font in self._files:
            if font.family in self.families:
                lacking -= _read(font).characters
        faults = [
            f"{' '.join(_described(character) for character in missing[:3])} in {place}"
            for place, text in texts.items()
            if (missing := [character for character in dict.fromkeys(text) if character in lacking])
        ]
        if faults:
            more = f"; and {len(faults) - MAX_FAULTS:,} more" if len(faults) > MAX_FAULTS else ""
            raise BadInput(
                f"No font can draw {'; '.join(faults[:MAX_FAULTS])}{more}. "
                "Change the text, or put a font that has these characters in FLYERKIT_FONT_DIR."
            )


class _FontFile(NamedTuple):
    characters: frozenset[str]
    fault: str = ""  # why it may not go into the PDF


def _read(font: typst.FontInfo) -> _FontFile:
    return _read_file(str(font.path), font.index, Path(str(font.path)).stat().st_mtime)


@lru_cache(maxsize=256)
def _read_file(path: str, index: int, modified: float) -> _FontFile:
    with TTFont(path, fontNumber=index, lazy=True) as font:
        if "OS/2" in font and font["OS/2"].fsType & 0xF == RESTRICTED_LICENCE:
            return _FontFile(frozenset(), "its licence forbids embedding it")
        if any(table in font for table in COLOUR_TABLES):
            return _FontFile(frozenset(), "its letters have RGB colours of their own")
        return _FontFile(frozenset(map(chr, font.getBestCmap() or ())))


def _is_invisible(character: str) -> bool:
    """Spaces, joiners, soft hyphens, direction marks and variation selectors need no glyph."""
    return bool(ZERO_WIDTH.match(character)) or unicodedata.normalize("NFKC", character) == " "


def _described(character: str) -> str:
    return f"{character} (U+{ord(character):04X})"
