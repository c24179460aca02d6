"""PDF/X-4's requirements as public summaries of ISO 15930-7 give them, and the plates that Ghostscript makes."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ImageCms
from pypdf import PdfReader
from pypdf.generic import ContentStream

from app.errors import BadInput
from app.formats.write.colours import COATED, SRGB
from app.formats.write.flyers import Dates, Flyers, PrintedItem, PrintSettings
from tests.printed import picture, plates, typeset

MM = 72 / 25.4
ITEMS = [
    PrintedItem(f"i{n}", f"Lantern {n}", "£2.95", "a.jpg" * (n % 2), {"category": "Lights"}, "£3.95", "£1.00", "25%")
    for n in range(24)
]
LOOK = {"subline": "In store", "small_print": "While stocks last.", "back_text": "Open daily", "return_address": "Shop"}
SETTINGS = PrintSettings(page_size="A6", crop_marks=True, back=True, **LOOK)
FLYERS = Flyers(
    {"V01": [replace(each, heading="Lights") for each in ITEMS[:4]] + ITEMS[4:12], "V02": ITEMS},
    SETTINGS,
    Dates(span="2 – 15 March 2026"),
    "a.jpg",
)
PICTURES = {"a.jpg": picture((0, 150, 70))}
ONE_ITEM = {"V01": ITEMS[:1]}


@pytest.fixture(scope="module")
def content():
    return typeset(FLYERS, PICTURES)


@pytest.fixture(scope="module")
def pdf(content):
    return PdfReader(io.BytesIO(content), strict=True)


def dictionaries(pdf):
    """Every dictionary and stream in the file."""
    waiting, seen = [pdf.trailer], set()
    while waiting:
        each = waiting.pop().get_object()
        if isinstance(each, dict | list) and id(each) not in seen:
            seen.add(id(each))
            waiting += each.values() if isinstance(each, dict) else each
            if isinstance(each, dict):
                yield each


def test_it_identifies_itself_in_both_kinds_of_metadata(pdf):
    assert pdf.pdf_header == "%PDF-1.6" and "/Version" not in pdf.root_object
    assert len(pdf.trailer["/ID"]) == 2 and not pdf.is_encrypted
    tree = ElementTree.fromstring(pdf.root_object["/Metadata"].get_data())
    xmp = {each.tag: "".join(each.itertext()) for each in tree.iter()}
    assert xmp["{http://www.npes.org/pdfx/ns/id/}GTS_PDFXVersion"] == pdf.metadata["/GTS_PDFXVersion"] == "PDF/X-4"
    assert xmp["{http://purl.org/dc/elements/1.1/}title"] == pdf.metadata.title == "Picked for you"
    assert (xmp["{http://ns.adobe.com/pdf/1.3/}Trapped"], pdf.metadata["/Trapped"]) == ("False", "/False")
    dates = {xmp[f"{{http://ns.adobe.com/xap/1.0/}}{name}Date"] for name in ("Create", "Modify", "Metadata")}
    assert dates == {pdf.metadata.creation_date.isoformat()} == {pdf.metadata.modification_date.isoformat()}
    assert all(
        xmp[f"{{http://ns.adobe.com/xap/1.0/mm/}}{name}"] for name in ("DocumentID", "VersionID", "RenditionClass")
    )


def test_it_has_one_output_intent_with_an_embedded_cmyk_profile(pdf):
    [intent] = pdf.root_object["/OutputIntents"]
    assert (intent["/S"], intent["/OutputConditionIdentifier"]) == ("/GTS_PDFX", "FOGRA39")
    profile = ImageCms.getOpenProfile(io.BytesIO(intent["/DestOutputProfile"].get_data())).profile
    assert (profile.device_class, profile.xcolor_space, intent["/DestOutputProfile"]["/N"]) == ("prtr", "CMYK", 4)


def test_fonts_are_embedded_pictures_are_tagged_and_nothing_forbidden_is_there(pdf):
    found = list(dictionaries(pdf))
    fonts = [each for each in found if each.get("/Type") == "/FontDescriptor"]
    assert fonts and all("/FontFile3" in font for font in fonts)
    [image] = [each for each in found if each.get("/Subtype") == "/Image"]
    assert image["/ColorSpace"][0] == "/ICCBased" and image["/ColorSpace"][1].get_data() == SRGB.read_bytes()
    forbidden = "Annots AA OpenAction JavaScript AcroForm OPI Ref TR TR2 HT Alternates EmbeddedFiles Group SMask ArtBox"
    assert not {f"/{name}" for name in forbidden.split()} & {key for each in found for key in each}
    assert {each["/Filter"] for each in found if "/Filter" in each} == {"/FlateDecode", "/DCTDecode"}
    assert "/DeviceRGB" not in str([list(each.values()) for each in found])


def test_the_layout_is_cmyk_and_small_text_is_overprinted_black(pdf):
    sizes = []
    for page in pdf.pages:
        state, saved = {}, []
        for operands, operator in ContentStream(page.get_contents(), pdf).operations:
            assert operator not in (b"rg", b"RG", b"g", b"G", b"cs", b"sh")
            if operator == b"q":
                saved.append(dict(state))
            state = saved.pop() if operator == b"Q" else state | {operator: operands}
            if operator == b"TJ":
                sizes.append(size := state[b"Tf"][1])
                assert size > 8.99 or (state[b"k"], state[b"gs"]) == ([0, 0, 0, 1], ["/Overprint"])
            if operator in (b"TJ", b"f") and b"gs" in state:
                assert state[b"k"] == [0, 0, 0, 1], "white would vanish if it were overprinted"
    assert 5.49 < min(sizes) < 9 < max(sizes)


@pytest.mark.parametrize(("bleed", "marks", "around"), [(3, True, 9), (3, False, 3), (0, False, 0), (10, True, 16)])
def test_the_boxes_nest(bleed, marks, around):
    content = typeset(Flyers(ONE_ITEM, PrintSettings(page_size=(200, 99), bleed_mm=bleed, crop_marks=marks)))
    [page] = PdfReader(io.BytesIO(content)).pages
    for box, outside in (("/TrimBox", 0), ("/BleedBox", bleed), ("/MediaBox", around)):
        edges = [around - outside, around - outside, around + 200 + outside, around + 99 + outside]
        assert [edge / MM for edge in page[box]] == pytest.approx(edges, abs=0.01)


def test_the_separations(content, tmp_path):
    inks = plates(content, tmp_path, dpi=254)  # ten pixels to the millimetre; the cut is 9 mm from the edge
    assert inks[:, 65:-65, 65:-65].sum(axis=0).max() <= 3.05 * 255, "the profile's limit of ink"
    assert np.ptp(inks[:, 62:88, 62:-62], axis=(1, 2)).max() == 0 and inks[1, 62, 62] > 200, "the masthead bleeds"
    small_print = inks[:, -165:-135, 140:500]
    assert small_print[3].max() == 255 and np.ptp(small_print[:3], axis=(1, 2)).max() == 0 < small_print[1].min()
    assert inks[:, 20:50, 88:93].max(axis=(1, 2)).tolist() == [255] * 4, "a crop mark is on every plate"
    assert inks[:, :58, 100:-100].max() == 0
    cyan, magenta, yellow, _ = inks
    assert ((cyan > 180) & (magenta < 70) & (yellow > 180)).sum() > 10_000, "the green pictures"


def test_the_printers_own_profile_is_the_output_intent_if_it_is_one_for_a_press(tmp_path):
    own = COATED.read_bytes().replace(b"ISO Coated v2", b"Our own press")
    for name, profile in {"press.icc": own, "screen.icc": SRGB.read_bytes(), "cut.icc": own[:5000]}.items():
        (tmp_path / name).write_bytes(profile)
    content = typeset(Flyers(ONE_ITEM, PrintSettings(profile="press.icc")), folder=tmp_path)
    [intent] = PdfReader(io.BytesIO(content)).root_object["/OutputIntents"]
    assert intent["/DestOutputProfile"].get_data() == own and intent["/Info"].startswith("Our own press")
    assert intent["/OutputConditionIdentifier"] == "Custom" and "/RegistryName" not in intent
    for name, reason in {"screen.icc": "not a CMYK", "cut.icc": "damaged", "../press.icc": "There is: cut.icc"}.items():
        with pytest.raises(BadInput, match=re.escape(reason)):
            typeset(Flyers(ONE_ITEM, PrintSettings(profile=name)), folder=tmp_path)
