"""Generated pictures, and readers for the printer's files."""

import csv
import io
import shutil
import subprocess
import zipfile
from datetime import UTC, datetime

import numpy as np
from PIL import Image
from pypdf import PdfReader

from app.formats.write.pdf import Typesetter
from tests.harness import unavailable


def picture(colour, form="JPEG", size=(60, 40), mode="RGB", **options):
    file = io.BytesIO()
    Image.new(mode, size, colour).save(file, form, **options)
    return file.getvalue()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def typeset(flyers, pictures=None, folder=None):
    """`folder` has the operator's fonts and profiles."""
    made = datetime(2026, 3, 1, tzinfo=UTC)
    return b"".join(Typesetter(flyers.settings, folder, folder).pdf(flyers, lambda name, _: pictures[name], made))


def page_texts(pdf):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]


def merge_records(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-16"), newline=""), delimiter="\t"))


def plates(pdf, folder, dpi=100):
    """The first page's cyan, magenta, yellow and black plates as Ghostscript separates them, with 255 for full ink."""
    if not shutil.which("gs"):
        unavailable("install Ghostscript to test the separations")
    (folder / "flyers.pdf").write_bytes(pdf)
    options = ["-q", "-sDEVICE=tiffsep", f"-r{dpi}", "-dLastPage=1", "-o", "plate.tif"]
    subprocess.run(["gs", *options, "flyers.pdf"], cwd=folder, check=True, capture_output=True)
    inks = ("Cyan", "Magenta", "Yellow", "Black")
    return 255 - np.stack([np.asarray(Image.open(folder / f"plate({ink}).tif")) for ink in inks]).astype(int)
