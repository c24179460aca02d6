"""A file of text, read in blocks of whole lines."""

import codecs
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import islice
from pathlib import Path

import chardet

from app.errors import BadInput, TooLarge
from app.formats.read.options import MAX_ROW_BYTES

BLOCK_CHARACTERS = 2**22
_SAMPLE_BYTES = 2**18
_FIRST_LINES = 3  # however long, so that the start has a row below the header
_NAME_THE_ENCODING = "Save it as UTF-8, or name its code page in `encoding`, such as `cp1250` or `utf-16-le`."


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.encoding = encoding or _encoding(path)
        self.start = ""
        for block, _ in islice(self.blocks(_SAMPLE_BYTES), _FIRST_LINES):
            self.start += block
            if self.start.count("\n") >= _FIRST_LINES:
                break

    def blocks(self, characters: int | None = None) -> Iterator[tuple[str, float]]:
        """Text with LF line ends and no NUL, with the share of the file read so far."""
        with self.path.open("rb") as raw, TextIOWrapper(raw, self.encoding) as file:
            try:
                while block := file.read(characters or BLOCK_CHARACTERS):
                    block += file.readline(MAX_ROW_BYTES)
                    yield _without_nul(block).removeprefix("\ufeff"), raw.tell() / self.size
            except UnicodeError as error:
                raise BadInput(f"The file is not all {self.encoding} text. {_NAME_THE_ENCODING}") from error

    def line_blocks(self) -> Iterator[tuple[str, float]]:
        """Blocks that end with a whole line."""
        for block, share in self.blocks():
            if len(block) - block.rfind("\n", 0, -1) > MAX_ROW_BYTES:
                raise TooLarge(f"A line is longer than {MAX_ROW_BYTES:,} characters. Put each row on its own line.")
            yield (block if block.endswith("\n") else block.removesuffix("\x1a") + "\n"), share


def _without_nul(block: str) -> str:
    if "\0" not in block:
        return block
    if block.count("\0") > 0.4 * len(block):
        raise BadInput(f"The file is full of NUL bytes, so it is not plain text. {_NAME_THE_ENCODING}")
    return block.replace("\0", "")


def _encoding(path: Path) -> str:
    candidates = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    found = chardet.detect(_non_ascii_sample(path), include_encodings=candidates, empty_input_encoding="utf-8")
    if found["encoding"] is None:
        raise BadInput(f"The file is not text in UTF-8, UTF-16 or Windows-1252. {_NAME_THE_ENCODING}")
    return codecs.lookup(found["encoding"]).name


def _non_ascii_sample(path: Path) -> bytes:
    """Return the first block that is not plain ASCII, extended so that it does not end inside a character."""
    with path.open("rb") as file:
        while (sample := bytearray(file.read(_SAMPLE_BYTES))) and sample.isascii():
            pass
        while not sample[-2:].isascii() and len(sample) < MAX_ROW_BYTES and (more := file.read(2)):
            sample += more
    return bytes(sample)
