"""A zip archive that is sent while it is written."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

COMPRESSED_ALREADY = (".pdf", ".jpg")


class _Outbox(io.RawIOBase):
    """A write buffer that cannot seek, which makes zipfile put each member's size after its content."""

    def __init__(self) -> None:
        self._waiting = bytearray()

    def write(self, data: Any) -> int:
        self._waiting += data
        return len(data)

    def take(self) -> bytes:
        taken, self._waiting = bytes(self._waiting), bytearray()
        return taken


def zip_chunks(members: Mapping[str, Iterable[bytes]]) -> Iterator[bytes]:
    outbox = _Outbox()
    with zipfile.ZipFile(outbox, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, chunks in members.items():
            archive.compresslevel = 0 if name.endswith(COMPRESSED_ALREADY) else 1
            with archive.open(name, "w", force_zip64=name.endswith(".csv")) as member:  # only a table can pass 2 GiB
                for chunk in chunks:
                    member.write(chunk)
                    yield outbox.take()
    yield outbox.take()
