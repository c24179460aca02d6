import io
import itertools
from dataclasses import replace

import pypdfium2
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pypdf import PdfReader

from app.errors import BadInput, TooLarge
from app.formats.write.flyers import PAGE_SIZES, Dates, Flyers, PrintedItem, PrintSettings
from app.formats.write.layout import every_page, pages_of
from app.formats.write.pdf import MAX_ITEMS, Typesetter
from app.formats.write.shapes import Panel, Picture, Tag, Words
from tests.printed import page_texts, picture, typeset

MM = 72 / 25.4
LONG = "SET OF 3 REGENCY CAKE TINS WITH WHITE HANGING HEART T-LIGHT HOLDER"
WORDING = {
    "headline": ("WOW MAMMOTH SAVINGS " * 4).strip(),
    "subline": ("Hundreds of lines reduced in every department " * 3)[:120],
    "small_print": ("OFFERS END ON SUNDAY. " * 18).strip(),
    "back_text": ("Open every day, with free parking.\n" * 8).strip(),
    "return_address": ("Return to the shop in the High Street " * 4).strip(),
}


def pdf(versions, pictures=None, font_folder=None, **chosen):
    return typeset(Flyers(versions, PrintSettings(**chosen)), pictures, font_folder)


def items(count, title="Lantern", picture=""):
    return [PrintedItem(f"{title}{picture}{n}", f"{title} no{n}", f"{n}.95", picture) for n in range(count)]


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
    content = pdf(flyers, {"red.jpg": picture("red")})
    for text, shown in zip(page_texts(content), list(flyers.values())[:-1], strict=False):
        assert all(
            printed.title.replace(" ", "") in text.replace(" ", "") and printed.price in text for printed in shown
        )
    for page in pypdfium2.PdfDocument(content):
        letters = page.get_textpage()
        lines = [letters.get_rect(n) for n in range(letters.count_rects())]
        assert all(8 * MM < a[0] < a[2] < 208 * MM and 8 * MM < a[1] < a[3] < 295 * MM for a in lines)
        for a, b in itertools.combinations(lines, 2):
            assert min(a[2], b[2]) - max(a[0], b[0]) < 1 or min(a[3], b[3]) - max(a[1], b[1]) < 1


def test_a_picture_is_drawn_and_stored_once():
    jpeg = picture("blue")
    content = pdf({"V01": items(1, picture="a.jpg"), "V02": items(4, picture="a.jpg")}, {"a.jpg": jpeg})
    assert content.count(jpeg) == 1
    drawn = pypdfium2.PdfDocument(content)[0].render().to_pil()
    expected = Image.open(io.BytesIO(jpeg)).getpixel((0, 0))
    assert drawn.getpixel((drawn.width // 2, drawn.height // 2))[:3] == pytest.approx(expected, abs=3)


def test_the_same_flyers_give_the_same_bytes():
    flyers, pictures = {"V01": items(4, picture="a.jpg")}, {"a.jpg": picture("blue")}
    assert pdf(flyers, pictures) == pdf(flyers, pictures)


def test_a_large_flyer_is_spread_over_pages_and_with_a_back_fills_whole_sheets():
    for back, sizes in ((False, [12, 13]), (True, [8, 8, 9, 25])):
        pages = pages_of(Flyers({"V01": items(25)}, PrintSettings(back=back)), "V01")
        assert [len(page.items) for page in pages] == sizes and pages[-1].is_back == back
    assert pages[1].code == "V01 · 2/3"


@pytest.mark.parametrize("size", ["A6", (90, 90), (210, 99)])
def test_the_longest_wording_is_whole_and_the_address_panel_is_clear(size):
    layout = PrintSettings(page_size=size, back=True, bleed_mm=0, **WORDING)
    flyers = Flyers({"V01": items(12)}, layout, Dates(span="28 December 2026 – 10 January 2027"), "logo.jpg")
    content = typeset(flyers, {"logo.jpg": picture("green")})
    front, back = page_texts(content)
    for name, words in (WORDING | {"dates": flyers.dates.span}).items():
        assert " ".join(words.split()) in (back if name in ("back_text", "return_address") else front), name
    drawn = pypdfium2.PdfDocument(content)[1].render(scale=1 / MM).to_pil().convert("L")  # a pixel to the millimetre
    width, height = (90, 45) if size != (90, 90) else (90, 25)
    assert drawn.crop((drawn.width - width, drawn.height - height, *drawn.size)).getextrema() == (255, 255)


def test_exactly_the_titles_that_are_cut_are_reported():
    shown = [*items(21, "Tea"), *items(1, LONG), PrintedItem("long", LONG * 3, "1.00"), PrintedItem("vast", "x " * 999)]
    for size, expected in (("A6", {f"{LONG}0", "long", "vast"}), ("A3", {"vast"})):
        flyers = Flyers({"V01": shown}, PrintSettings(page_size=size))
        cut = Typesetter(flyers.settings, None, None).misfits(flyers, next(every_page(flyers))).cut_titles
        assert set(cut) == expected and page_texts(typeset(flyers))[0].count("…") == len(cut)


def small_type(flyers):
    shapes = itertools.chain(*every_page(flyers))
    return Typesetter(flyers.settings, None, None).misfits(flyers, shapes).small_type


def least_points(content):
    sizes = []
    for page in PdfReader(io.BytesIO(content)).pages:
        sizes += [operands[1] for operands, operator in page.get_contents().operations if operator == b"Tf"]
    return min(sizes)


def test_a_word_is_broken_only_if_no_legible_size_fits_and_then_with_a_hyphen():
    shown = [PrintedItem("lead", "Weihnachtsbaumschmuck", "4.99"), PrintedItem("x", "x" * 70), *items(10)]
    [text] = page_texts(pdf({"V01": shown}, page_size="A5"))
    assert "Weihnachtsbaumschmuck" in text and text.count("x") == 70 and "x x" not in text


def test_worded_prices_wrap_and_what_is_still_too_small_is_reported():
    offer = PrintedItem("offer", "Tea", "Buy one and get the second one at half price this week only")
    flyers = Flyers({"V01": [*items(9), offer]}, PrintSettings(page_size="A6"))
    content = typeset(flyers)
    assert offer.price in page_texts(content)[0] and least_points(content) > 5.49 and not small_type(flyers)
    crowded = Flyers({"V01": [*items(23), offer]}, PrintSettings(page_size=(90, 90), small_print="a\n" * 40))
    assert set(small_type(crowded)) == {offer.price, "\n".join("a" * 40)}


def test_a_narrow_card_keeps_its_saving_and_has_a_picture_that_shows_or_none():
    shown = items(24, "Jumbo bag", "a.jpg")
    shown[::2] = [replace(each, title=LONG[:30], was_price="£29.99", saving_percent="33%") for each in shown[::2]]
    flyers = Flyers({"V01": shown}, PrintSettings(page_size="A6", subline="This week"))
    content, [shapes] = typeset(flyers, {"a.jpg": picture("red")}), every_page(flyers)
    assert page_texts(content)[0].count("−33%") == 12 and least_points(content) > 5.49
    pictures = [(each.box, shapes[at + 2]) for at, each in enumerate(shapes) if isinstance(each, Picture)]
    assert all(isinstance(tag, Tag) and tag.box.y - box.y >= 3 for box, tag in pictures[1:])
    assert 0 < sum(isinstance(each, Words) and each.displaces_picture for each in shapes) == 24 - len(pictures) <= 12


def test_the_small_print_keeps_its_lines_and_goes_wherever_prices_do():
    content = pdf({"V01": items(4)}, back=True, small_print="While stocks last.\r\nPrices include VAT.")
    texts = [page.extract_text() for page in PdfReader(io.BytesIO(content)).pages]
    assert ["While stocks last.\nPrices include VAT." in text for text in texts] == [True, True]


@settings(max_examples=60, deadline=None)
@given(
    size=st.sampled_from([*PAGE_SIZES, (90, 90), (600, 90), (90, 600)]),
    runs=st.lists(st.integers(1, 9), min_size=1, max_size=24),
    rest=st.integers(0, 12),
    name=st.sampled_from(["", "a.jpg"]),
    wording=st.sampled_from([{}, WORDING]),
)
def test_any_sections_give_cards_that_are_apart_and_on_the_page(size, runs, rest, name, wording):
    headings = [f"Section {at}" for at, count in enumerate(runs) for _ in range(count)] + [""] * rest
    shown = [
        replace(each, heading=heading, was_price="9.99")
        for each, heading in zip(items(len(headings), picture=name), headings, strict=True)
    ]
    flyers = Flyers({"V01": shown}, PrintSettings(page_size=size, bleed_mm=0, back=True, **wording))
    width, height = flyers.settings.trimmed_mm
    for page, shapes in zip(pages_of(flyers, "V01"), every_page(flyers), strict=True):
        for x, y, across, down in (each.box for each in shapes if getattr(each, "text", True)):
            assert 0 <= x < x + across <= width + 0.01 and 0 <= y < y + down <= height + 0.01
        cards = [each.box for each in shapes if isinstance(each, Panel) and each.radius and each.fill != "tint"]
        assert page.is_back or len(cards) == len(page.items)
        for a, b in itertools.combinations(cards, 2):
            assert a.x + a.width < b.x or b.x + b.width < a.x or a.y + a.height < b.y or b.y + b.height < a.y


@pytest.mark.parametrize("count", [4, 12, 24])
def test_the_lead_item_is_at_least_twice_as_large(count):
    [shapes] = every_page(Flyers({"V01": items(count, picture="a.jpg")}))
    lead, *others = (each.box.area for each in shapes if isinstance(each, Panel) and each.fill == "white")
    assert lead > 2 * sum(others) / len(others)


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


def test_a_font_that_may_not_be_embedded_is_neither_chosen_nor_borrowed_from(tmp_path):
    write_font(tmp_path / "tea.ttf", "Tea", "茶", embedding=2)
    with pytest.raises(BadInput, match="licence forbids embedding"):
        pdf({"V01": items(1)}, font_folder=tmp_path, font="Tea")
    with pytest.raises(BadInput, match="No font can draw 茶"):
        pdf({"V01": items(1, "茶")}, font_folder=tmp_path)


def write_font(path, family, character, embedding=0):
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
    font.setupOS2(fsType=embedding)
    font.setupPost()
    font.save(path)
