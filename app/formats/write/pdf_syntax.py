"""The two things that typst leaves to us, written in PDF's own syntax."""

import io
import re
from mmap import mmap

from PIL import Image

PAGE = re.compile(rb"(\d+) 0 obj\n(<</Type/Page/[^\n]*?/MediaBox(\[[^]]*\])[^\n]*)>>\nendobj")
CROSS_REFERENCE = re.compile(rb"(\d{10}) 00000 n")
LONGEST_PAGE_OBJECT = 2000


def jpeg_as_pdf(jpeg: bytes) -> bytes:
    """typst decodes every JPEG that it places and keeps its pixels, but copies a PDF's page as it is. RGB only."""
    size = Image.open(io.BytesIO(jpeg), formats=["JPEG"]).size
    image = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceRGB/BitsPerComponent 8/Filter/DCTDecode" % size
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 %d %d]/Contents 4 0 R/Resources<</XObject<</i 5 0 R>>>>>>" % size,
        _stream(b"", b"%d 0 0 %d 0 0 cm /i Do" % size),
        _stream(image, jpeg),
    ]
    header = b"%PDF-1.4\n"
    return header + _section(len(header), dict(enumerate(objects, 1)), b"/Size 6/Root 1 0 R")


def page_box_update(pdf: mmap) -> bytes:
    """What to append to typst's PDF so that every page states its BleedBox and, even with no bleed, its TrimBox."""
    trailer, start = pdf[pdf.rfind(b"trailer\n<<") + 10 :].rsplit(b">>\nstartxref\n", 1)
    table = int(start.split()[0])
    pages = {}
    for offset in map(int, CROSS_REFERENCE.findall(pdf, table)):
        if page := PAGE.match(pdf, offset, offset + LONGEST_PAGE_OBJECT):
            number, entries, media = page.groups()
            unstated = (box for box in (b"/BleedBox", b"/TrimBox") if box not in entries)
            pages[int(number)] = entries + b"".join(box + media for box in unstated) + b">>"
    return b"\n" + _section(len(pdf) + 1, pages, trailer + b"/Prev %d" % table)


def _stream(entries: bytes, content: bytes) -> bytes:
    return b"<<%s/Length %d>>\nstream\n%s\nendstream" % (entries, len(content), content)


def _section(start: int, objects: dict[int, bytes], trailer: bytes) -> bytes:
    """Objects that begin at byte `start`, with their cross-reference table."""
    body, table = bytearray(), bytearray(b"xref\n0 1\n0000000000 65535 f\r\n")
    for number, content in objects.items():
        table += b"%d 1\n%010d 00000 n\r\n" % (number, start + len(body))
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    return bytes(body + table) + b"trailer\n<<%s>>\nstartxref\n%d\n%%%%EOF\n" % (trailer, start + len(body))
