"""Generated pictures, and readers for the printer's files."""

import csv
import io
import zipfile

from PIL import Image
from pypdf import PdfReader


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


def page_texts(pdf):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]


def merge_records(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-16"), newline=""), delimiter="\t"))
