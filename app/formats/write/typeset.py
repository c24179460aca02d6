"""A script: typeset.py SOURCE TARGET FONT_FOLDER...

It runs in its own process because typst caches what its last ten documents needed, which is gigabytes with pictures.
"""

import sys
from pathlib import Path

import typst
from pikepdf import Dictionary, Name, Pdf
from PIL import Image


def wrap_jpeg(path: Path) -> None:
    """Replace an RGB JPEG with a one-page PDF. typst holds a JPEG's decoded pixels, but copies a PDF page as it is."""
    with Image.open(path, formats=["JPEG"]) as picture:
        width, height = picture.size
    with Pdf.new() as pdf:
        image = pdf.make_stream(path.read_bytes(), Subtype=Name.Image, Filter=Name.DCTDecode)
        image.Width, image.Height, image.ColorSpace, image.BitsPerComponent = width, height, Name.DeviceRGB, 8
        page = pdf.add_blank_page()
        page.MediaBox = [0, 0, width, height]  # set here, since add_blank_page refuses sides under 3
        page.Resources = Dictionary(XObject=Dictionary(Picture=image))
        page.Contents = pdf.make_stream(f"{width} 0 0 {height} 0 0 cm /Picture Do".encode())
        pdf.save(path.with_suffix(".pdf"), deterministic_id=True)
    path.unlink()


def add_page_boxes(source: Path, target: Path) -> None:
    """Give every page an explicit BleedBox and TrimBox. Where typst leaves one out, it equals the MediaBox."""
    with Pdf.open(source) as pdf:
        for page in pdf.pages:
            page.BleedBox, page.TrimBox = page.bleedbox, page.trimbox
        pdf.save(target, deterministic_id=True)


if __name__ == "__main__":
    source, target, *font_folders = map(Path, sys.argv[1:])
    for jpeg in list(source.parent.glob("*.jpg")):
        wrap_jpeg(jpeg)
    draft = source.with_suffix(".draft")
    typst.compile(source, draft, font_paths=typst.Fonts(False, False, [*font_folders]), format="pdf", pdf_tags=False)
    add_page_boxes(draft, target)
