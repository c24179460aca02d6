"""A script: python -m app.formats.write.typeset SOURCE TARGET. The source has its data and pictures beside it.

It runs in its own process because typst caches what its last ten documents needed, which is gigabytes with pictures.
"""

import json
import sys
from pathlib import Path

import typst
from pikepdf import Dictionary, Name, Pdf
from PIL import Image

from app.formats.write.pdf_x import Standard, write_pdf_x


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


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    data = json.loads(source.with_name("data.json").read_bytes())
    for jpeg in list(source.parent.glob("*.jpg")):
        wrap_jpeg(jpeg)
    draft, fonts = source.with_suffix(".draft"), typst.Fonts(False, False, data["font_folders"])
    typst.compile(source, draft, font_paths=fonts, format="pdf", pdf_standards="1.6", pdf_tags=False)
    write_pdf_x(draft, target, Standard(**data["standard"]))
