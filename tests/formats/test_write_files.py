import codecs
import csv
import io
import os
import zipfile

import polars as pl
import pytest
from PIL import Image, ImageCms

from app.errors import BadInput
from app.formats.write.archive import zip_chunks
from app.formats.write.data_merge import data_merge
from app.formats.write.flyers import Flyers, PrintedItem
from app.formats.write.images import as_jpegs
from app.formats.write.picture_zip import MAX_FILE_BYTES, MAX_FILES, PictureZip
from app.formats.write.spool import Spool
from app.formats.write.tables import csv_chunks
from tests.printed import merge_records, picture, zipped

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "＝1", "-20% off"]
HARMLESS = ["-5", "+44", "-1.50", "-1,50", "+1e3", "a=b", 'say "hi", twice']


def test_no_csv_cell_runs_as_a_formula_and_signed_numbers_stay():
    table = pl.DataFrame({"=name": FORMULAS + HARMLESS})
    cells = [row[0] for row in csv.reader(io.StringIO(b"".join(csv_chunks(table, [table])).decode()))]
    assert cells == ["'=name", *2 * ([f"'{cell}" for cell in FORMULAS] + HARMLESS)]


def test_the_data_merge_file_has_a_record_for_each_version():
    tea = PrintedItem(
        "007", 'Thé "vert",\r\n\t茶', "1.50", "tea.jpg", {"category": "Drinks", "image": "x.png", "@x": "y"}
    )
    jam = PrintedItem("jam", "Jam", "", "", {"image": "https://shop.example/jam.jpg", "price": "9.99"})
    content = b"".join(data_merge(Flyers({"V01": [tea, jam], "V02": [jam]})))
    assert content.startswith(codecs.BOM_UTF16_LE) and content.decode("utf-16").count("\r\n") == 3
    first, second = merge_records(content)
    assert [name for name in first if name.startswith("@")] == ["@logo", "@image_1", "@image_2"]
    assert [first[name] for name in ("version", "item_1", "price_1", "category_1")] == ["V01", "007", "1.50", "Drinks"]
    assert first["title_1"].split() == ["Thé", '"vert",', "茶"]
    assert (first["@image_1"], first["@image_2"], first["price_2"]) == ("tea.jpg", "", "")
    assert (second["title_1"], second["title_2"]) == ("Jam", "")


def test_data_merge_stops_formulas_with_nothing_that_prints():
    flyers = Flyers({"V01": [PrintedItem("a", title) for title in FORMULAS + HARMLESS]})
    [record] = merge_records(b"".join(data_merge(flyers)))
    titles = [cell for name, cell in record.items() if name.startswith("title")]
    assert titles == [f"\u200b{cell.strip()}" for cell in FORMULAS] + HARMLESS


def test_a_zip_is_sent_while_its_members_are_read():
    blocks = [os.urandom(100_000) for _ in range(5)]
    unread = iter(blocks)
    chunks = zip_chunks({"a.csv": unread, "b.pdf": [b"%PDF"]})
    first = next(chunks)
    assert len(first) > 50_000 and unread.__length_hint__() == 4
    archive = zipfile.ZipFile(io.BytesIO(first + b"".join(chunks)))
    assert (archive.read("a.csv"), archive.read("b.pdf")) == (b"".join(blocks), b"%PDF")


def test_a_spool_sorts_in_slices():
    rows = pl.DataFrame({"index": range(0, 300, 3)}).with_columns(text=pl.format("row {}", "index"))
    spool = Spool(30)
    for some in rows.sample(fraction=1, shuffle=True, seed=0).iter_slices(17):
        spool.add(some)
    slices = list(spool)
    assert pl.concat(slices).equals(rows) and max(map(len, slices)) == 10


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize(
    ("source", "colour"),
    [
        (picture((0, 0, 0, 0), "PNG", mode="RGBA"), (255, 255, 255)),
        (picture(0, "GIF", mode="P", transparency=0), (255, 255, 255)),
        (picture((255, 0, 0, 0), mode="CMYK"), (0, 255, 255)),
        (picture(0x8000, "PNG", mode="I;16"), (128, 128, 128)),
        (picture(40, mode="L"), (40, 40, 40)),
        (picture((200, 30, 60), "TIFF", icc_profile=SRGB), (200, 30, 60)),
        (picture((200, 30, 60), "WEBP", lossless=True), (200, 30, 60)),
    ],
    ids=["alpha", "palette", "cmyk", "16-bit", "grey", "profile", "webp"],
)
def test_any_picture_becomes_an_rgb_jpeg_on_white(source, colour):
    image = Image.open(io.BytesIO(as_jpegs(io.BytesIO(source), [30, 50])[30]))
    assert (image.format, image.mode, image.size) == ("JPEG", "RGB", (30, 20))
    assert image.getpixel((5, 5)) == pytest.approx(colour, abs=4)


def test_a_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif[0x0112] = 6  # lying on its side
    image = Image.open(io.BytesIO(as_jpegs(io.BytesIO(picture("red", exif=exif)), [100])[100]))
    assert image.size == (40, 60) and not image.getexif()


def test_a_bad_zip_is_refused_before_any_picture_is_decoded():
    good = {"good.jpg": picture("red")}
    for content, reason in [
        (picture("red"), "not a zip"),
        (zipped({"notes.txt": "x"}), "holds no JPEG"),
        (zipped(good | {"text.png": "x"}), "'text.png' is damaged"),
        (zipped(good | {"b/good.jpg": picture("blue")}), "two files named 'good.jpg'"),
        (zipped(good, zipfile.ZIP_BZIP2), "unusual compression"),
        (zipped({"wide.png": picture(0, "PNG", (7000, 7000), "1")}), "'wide.png' has more than 40 megapixels"),
        (zipped({"vast.png": picture(0, "PNG", (14000, 14000), "1")}), "'vast.png' has more than 40 megapixels"),
        (zipped({"big.bmp": bytes(MAX_FILE_BYTES + 1)}, zipfile.ZIP_STORED), "'big.bmp' is larger"),
        (zipped({f"{n}.jpg": "" for n in range(MAX_FILES + 1)}), "more than 5,000 files"),
    ]:
        with pytest.raises(BadInput, match=reason):
            PictureZip(io.BytesIO(content), 2**30)
    with pytest.raises(BadInput, match="unpacks to more than 1 MiB"):
        PictureZip(io.BytesIO(zipped({"a.bmp": bytes(2**20 + 1)})), 2**20)
