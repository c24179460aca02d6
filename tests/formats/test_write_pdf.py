import io
import itertools

import pypdfium2
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image
from pypdf import PdfReader

from app.errors import BadInput, TooLarge
from app.formats.write.flyers import PrintedItem, PrintSettings
from app.formats.write.pdf import MAX_ITEMS, pdf_chunks
from tests.printed import page_texts, picture

MM = 72 / 25.4
LONG = "SET OF 3 REGENCY CAKE TINS WITH WHITE HANGING HEART T-LIGHT HOLDER"


def pdf(flyers, pictures=None, font_folder=None, **settings):
    return b"".join(pdf_chunks(flyers, PrintSettings(**settings), pictures or {}, font_folder))


def items(count, title="Lantern", picture=""):
    return [PrintedItem(f"{title}{picture}{n}", f"{title} no{n}", f"{n}.95", picture) for n in range(count)]


@pytest.mark.parametrize(("size", "sides", "bleed"), [("A4", (210, 297), 3), ((200, 99), (200, 99), 0)])
def test_every_page_states_its_boxes_and_embeds_its_fonts(size, sides, bleed):
    content = pdf({"V01": items(4), "V02": items(5)}, page_size=size, bleed_mm=bleed)
    pages = PdfReader(io.BytesIO(content), strict=True).pages
    assert len(pages) == 2
    for page in pages:
        trim, outer = ([edge / MM for edge in page[box]] for box in ("/TrimBox", "/BleedBox"))
        assert trim == pytest.approx([bleed, bleed, sides[0] + bleed, sides[1] + bleed], abs=0.01)
        assert outer == pytest.approx([0, 0, sides[0] + 2 * bleed, sides[1] + 2 * bleed], abs=0.01)
        fonts = [font["/DescendantFonts"][0]["/FontDescriptor"] for font in page["/Resources"]["/Font"].values()]
        assert fonts and all("/FontFile3" in font for font in fonts)
    assert pypdfium2.PdfDocument(content)[0].render().to_pil().getpixel((1, 1))[:3] == (0xC8, 0x32, 0x1E)


def test_text_stays_text():
    titles = ['#panic("x")', "*b* _i_ $x$ <a> @b \\", "2x3 -> it's -- ]", "Ωμέγα Жук Łódź", "two\nlines\u200b"]
    prices = ["1.50", "1.299,00 €", "007", "3 for £5", "#1"]
    shown = [PrintedItem(title, title, price) for title, price in zip(titles, prices, strict=True)]
    [text] = page_texts(pdf({"V07": shown}, headline='#read("data.json")'))
    for wanted in (*titles[:-1], "two lines", *prices, '#read("data.json")', "V07"):
        assert wanted in text


@pytest.mark.parametrize("name", ["", "red.jpg"])
def test_from_4_to_24_long_titles_are_whole_apart_and_inside_the_margin(name):
    flyers = {f"V{count:02}": items(count, LONG, name) for count in range(4, 25)}
    flyers["V99"] = items(12, "W" * 70, name) + items(12, "word " * 100, name)
    content = pdf(flyers, {"red.jpg": [picture("red")]})
    for text, shown in zip(page_texts(content), list(flyers.values())[:-1], strict=False):
        assert all(
            printed.title.replace(" ", "") in text.replace(" ", "") and printed.price in text for printed in shown
        )
    for page in pypdfium2.PdfDocument(content):
        letters = page.get_textpage()
        lines = [letters.get_rect(n) for n in range(letters.count_rects())]
        assert all(12 * MM < a[0] < a[2] < 204 * MM and 12 * MM < a[1] < a[3] < 291 * MM for a in lines)
        for a, b in itertools.combinations(lines, 2):
            assert min(a[2], b[2]) - max(a[0], b[0]) < 1 or min(a[3], b[3]) - max(a[1], b[1]) < 1


def test_a_picture_is_drawn_and_stored_once():
    jpeg = picture("blue")
    content = pdf({"V01": items(1, picture="a.jpg"), "V02": items(4, picture="a.jpg")}, {"a.jpg": [jpeg]})
    assert content.count(jpeg) == 1
    drawn = pypdfium2.PdfDocument(content)[0].render().to_pil()
    expected = Image.open(io.BytesIO(jpeg)).getpixel((0, 0))
    assert drawn.getpixel((drawn.width // 2, drawn.height // 2))[:3] == pytest.approx(expected, abs=3)


def test_the_same_flyers_give_the_same_bytes():
    flyers, pictures = {"V01": items(4, picture="a.jpg")}, {"a.jpg": [picture("blue")]}
    assert pdf(flyers, pictures) == pdf(flyers, pictures)


def test_a_large_flyer_is_spread_over_pages_and_small_print_is_whole():
    terms = ("OFFERS END ON SUNDAY. " * 18).strip()
    texts = page_texts(pdf({"V01": items(25)}, page_size="A6", small_print=terms))
    assert [text.count("Lantern") for text in texts] == [12, 13]
    assert "V01 · 2/2" in texts[1] and terms in texts[1]


def test_what_cannot_be_printed_is_refused():
    with pytest.raises(TooLarge, match="Ask for each version"):
        pdf({"V01": items(1) * (MAX_ITEMS + 1)})
    with pytest.raises(TooLarge, match="price of item 'a'"):
        pdf({"V01": [PrintedItem("a", "Tea", "9" * 61)]})
    with pytest.raises(BadInput, match="no font 'Shop Sans'"):
        pdf({"V01": items(1)}, font="Shop Sans")
    with pytest.raises(BadInput, match=r"U\+1F375\) in the headline"):
        pdf({"V01": items(1)}, headline="🍵")


def test_missing_glyphs_name_the_item_until_the_font_folder_has_them(tmp_path):
    flyers = {"V01": [*items(3), PrintedItem("tea-7", "Green 茶")]}
    with pytest.raises(BadInput, match=r"茶 \(U\+8336\) in item 'tea-7'"):
        pdf(flyers, font_folder=tmp_path)
    write_font(tmp_path / "tea.ttf", "Tea", "茶")
    content = pdf(flyers, font_folder=tmp_path)
    assert "茶" in page_texts(content)[0] and b"+Tea" in content


def write_font(path, family, character):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((400, 700))
    pen.lineTo((800, 0))
    pen.closePath()
    font, names = FontBuilder(1000), [".notdef", "triangle"]
    font.setupGlyphOrder(names)
    font.setupCharacterMap({ord(character): "triangle"})
    font.setupGlyf(dict.fromkeys(names, pen.glyph()))
    font.setupHorizontalMetrics(dict.fromkeys(names, (900, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family})
    font.setupOS2(fsType=0)
    font.setupPost()
    font.save(path)
