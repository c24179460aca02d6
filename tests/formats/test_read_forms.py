import csv
import gzip
import io
import json
import random
import zipfile
from datetime import datetime, timedelta

import polars as pl
import pytest
import xlsxwriter

from app.errors import BadInput, TooLarge
from app.formats.read import text, unpack
from app.formats.read.destination import Destination
from app.formats.read.options import MAX_COLUMNS, MAX_FIELD_LENGTH, MAX_ROW_BYTES, Ambiguous, ReadOptions
from app.formats.read.table import open_table, preview
from app.formats.write.tables import csv_chunks
from tests.formats.reading import read, workbook

PLAIN = "user,item,rating\n1,a,4\n2,b,5\n"
ROWS = [("1", "a", 4.0), ("2", "b", 5.0)]
IDS = ["007", "7", "12345678901234567890", "a b", "A/B", "Zoë", "x,y", "x;y", 'say "hi"', "x|y"]
NOTES = ["café", '7" single', "two\nlines", "a, b; c", "€5", "tab\there", "a::b", None]
DATE_FORMATS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %X"]


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def as_text(names, rows, draw):
    separator, date_format, comma = draw.choice(",;\t|"), draw.choice(DATE_FORMATS), draw.random() < 0.5

    def spelled(value):
        if isinstance(value, float):
            return str(value).replace(".", "," if comma else ".")
        return value.strftime(date_format) if isinstance(value, datetime) else value

    buffer = io.StringIO()
    quoting, end = draw.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), draw.choice(["\n", "\r\n"])
    writer = csv.writer(buffer, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows(draw.choice([[], [["Sales for March"], []]]))
    writer.writerow(names)
    for row in rows:
        writer.writerow(map(spelled, row))
        writer.writerows([[""] * len(row)] * (draw.random() < 0.05))
    writer.writerows(draw.choice([[], [[], ["Exported by the till"]]]))
    return buffer.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def written(names, rows, draw):
    records = [dict(zip(names, row, strict=True)) for row in rows]
    match draw.choice(["text"] * 6 + ["xlsx", "parquet", "json", "jsonl"]):
        case "xlsx":
            return workbook(Sheet1=[names, *rows])
        case "parquet":
            return parquet(pl.DataFrame(records))
        case "json":
            return json.dumps(draw.choice([records, {"data": records}]), default=str, indent=1).encode()
        case "jsonl":
            return "\n".join(json.dumps(record, default=str) for record in records).encode()
    return as_text(names, rows, draw)


@pytest.mark.parametrize("seed", range(60))
def test_a_table_in_any_form_reads_back_equal(seed, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", draw.choice([150, 700, 2**22]))
    start = datetime(2024, 1, 13)
    rows = [
        (draw.choice(IDS), draw.choice(IDS), draw.randint(-4, 20) / 2, start + timedelta(seconds=at * 90_001), note)
        for at, note in enumerate(draw.choices(NOTES, k=draw.randint(1, 25)))
    ]
    names = draw.choice([["user", "item", "rating", "timestamp"], ["Customer ID", "SKU", "STARS", "Date"]])
    order = draw.sample(range(5), 5)
    content = written([[*names, "note"][at] for at in order], [[row[at] for at in order] for row in rows], draw)
    found = read(draw.choice([content, gzip.compress(content), zipped(export=content)]))
    assert found.rows == [row[:3] for row in rows]
    assert found.times == [row[3] for row in rows]
    assert [extra.get("note") for extra in found.extras] == [row[4] for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", " "),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", "::"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",,\n"),
        PLAIN.replace("a,", "a\0,"),
        PLAIN.rstrip(),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Shop:,Acme\nDate:,2024-01-31\n\n" + PLAIN + "Total,3,9\n",
        'user, item, rating\n1, "a", 4\n"2" ,="b",5\n',
        "user,item,rating\n1,a,4\n\ufeffuser,item,rating\n2,b,5\n",
        "1::a::4::0\n2::b::5::0\n",
        "1\ta\t4\t881250949\n2\tb\t5\t881250950\n",
        zipped(**{"x/ratings.csv": PLAIN, "x/README": "About", "__MACOSX/x/._ratings.csv": "?"}),
        workbook(About=[["Read me"]], Data=[[], ["user", "item", "rating"], [1, "a", 4], [2.0, "b", 5]]),
        '{"user": {"id": 1}, "item": "a", "rating": 4}\n\n{"rating": 5, "user": {"id": 2.0}, "item": "b"}',
    ],
    ids=range(17),
)
def test_everyday_forms(content):
    assert read(content).rows == ROWS


def test_spaces_in_headings_are_no_separator():
    found = read("Customer ID\tFirst Name\tStreet\n7\tAnn\t1 Old Street\n8\tBo\t2 Far Test Street\n", table="users")
    assert found.layout.columns == ["Customer ID", "First Name", "Street"]


def test_a_workbook_with_bytes_missing_is_refused():
    book = workbook(Sheet=[["user", "item"], [1, 2]])
    cut = book.index(b"PK\x01\x02")
    with pytest.raises(BadInput, match="damaged"):
        read(book[:100] + book[cut - 100 :])


def test_a_formula_error_is_not_one_unit():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item", "qty"])
        sheet.write_row(1, 0, [1, "a"])
        sheet.write_formula(1, 2, "=1/0", None, "#DIV/0!")
    with pytest.raises(BadInput, match="row 2: a quantity that is empty or a formula error"):
        read(buffer.getvalue())


def test_accents_far_into_a_windows_file():
    content = ("item,title\n" + "1,plain\n" * 40_000 + "2,Café\n").encode("cp1252")
    assert read(content, table="items").extras[-1] == {"title": "Café"}


def test_other_code_pages_are_named():
    found = read("item,title\n1,Żółć\n".encode("cp1250"), table="items", encoding="cp1250")
    assert found.extras == [{"title": "Żółć"}]


def test_a_hidden_sheet_is_read_only_when_it_is_named():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, user in (("Now", "1"), ("Old", "2")):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["user", "item", "rating"])
            sheet.write_row(1, 0, [user, "a", 4])
        sheet.hide()
    assert read(file.getvalue()).rows == [("1", "a", 4)]
    assert read(file.getvalue(), sheet="Old").rows == [("2", "a", 4)]


def test_stray_quotes_stay_text_and_swallow_no_rows():
    found = read('item,title,n\n1,7" single,x\n2,"Weird Al" Live,x\n3,12" mix,x\n', table="items")
    assert [extra["title"] for extra in found.extras] == ['7" single', '"Weird Al" Live', '12" mix']


@pytest.mark.parametrize("block", [10, 2**22])
def test_line_numbers_count_the_lines_inside_cells(block, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    with pytest.raises(BadInput, match="line 7: 'x'"):
        read('Title\nuser,item,rating,note\n1,a,4,"x\n\ny"\n\n2,b,x,\n')


def test_an_exported_dataset_loses_nothing():
    times = [datetime(2024, 1, 2, 3, 4, 5, 678000), None, datetime(1970, 1, 1)]
    extras = {"order": ["1"] * 3, "Email": [" a ", None, "'=1"], "sku": ["1,5", "x", None], "rating": ["1", "2", None]}
    columns = {"user": [" 07", "NA", "Total"], "item": ["1.0", "1.2E+11", "1"], "quantity": [1.234, -0.1 - 0.2, 1e-7]}
    found = read(parquet(pl.DataFrame(columns | {"timestamp": times} | extras)), "purchases")
    assert found.rows == list(zip(*columns.values(), strict=True))
    assert found.times == times
    assert {name: [extra.get(name) for extra in found.extras] for name in extras} == extras


def test_our_own_mailing_list_loses_nothing():
    mailing = pl.DataFrame({"user": ["=x", "007"], "group": [1, 2], "phone": ["+44 20", "@home"]})
    found = read(b"".join(csv_chunks(mailing)), table="users")
    assert found.rows == [("=x",), ("007",)]
    assert [extra["phone"] for extra in found.extras] == ["+44 20", "@home"]


def test_parquet_types():
    frame = pl.DataFrame(
        {"item": [17850.0], "genres": [["a", "b"]], "size": [{"w": 1}], "seen": [datetime(2024, 1, 1)]}
    ).with_columns(pl.col("seen").dt.replace_time_zone("Europe/Paris"))
    found = read(parquet(frame), table="items")
    assert found.rows == [("17850",)]
    assert found.extras == [{"category": "a|b", "size": '{"w": 1}', "seen": "2023-12-31 23:00:00Z"}]


@pytest.mark.parametrize("pack", [zipped, workbook])
def test_several_tables_in_one_file_are_a_choice(pack):
    table = PLAIN if pack is zipped else [line.split(",") for line in PLAIN.split()]
    content = pack(may=table, june=table)
    with pytest.raises(Ambiguous) as raised:
        read(content)
    assert (raised.value.field, raised.value.choices) == ("sheet", ["may", "june"])
    assert read(content, sheet="june").rows == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        (",,\n,,\n", "no rows"),
        ("user,item,rating\n", "no rows"),
        ("[]", "no rows"),
        ("user,item,rating\n,a,1\nb,,1\n", "Every row was skipped"),
        ("user,item,rating\n,a,1\n", r"'user' \(empty\)"),
        (gzip.compress(PLAIN.encode())[:-9], "damaged"),
        (zipped(a=PLAIN)[:40], "damaged"),
        (b"PAR1 and no more", "Parquet"),
        (workbook(Empty=[]), "empty"),
        (b"%PDF-1.7", "PDF"),
        ("<html><table>", "HTML"),
        (PLAIN.encode("utf-16-le"), "encoding"),
        ('[{"user": 1,]', "not valid JSON"),
        ('```\n[{"user": 1}]\n```', "not valid JSON"),
        ('{"user":1,"item":1,"rating":1}\n{"user":', "line 2: not a JSON object"),
    ],
    ids=range(17),
)
def test_refusals_name_the_cause(content, message):
    with pytest.raises(BadInput, match=message):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN + "1," + "x" * (MAX_FIELD_LENGTH + 1) + ",1\n",
        PLAIN + "x" * 3 * MAX_ROW_BYTES,
        "user,item" + ",c" * MAX_COLUMNS + "\n1,2" + ",1" * MAX_COLUMNS,
    ],
    ids=["field", "line", "columns"],
)
def test_limits(content):
    with pytest.raises(TooLarge):
        read(content)


@pytest.mark.parametrize("content", [gzip.compress(PLAIN.encode()), zipped(a=PLAIN)], ids=["gzip", "zip"])
def test_unpacked_size_is_limited(content, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(TooLarge, match="unpacks"):
        read(content)


def test_batches_are_bounded_and_in_order(tmp_path):
    path = tmp_path / "many"
    pl.select(user=pl.int_range(450_000), item=1, rating=3).write_csv(path)
    with open_table(path, ReadOptions(), Destination("ratings")) as table:
        batches = list(table.batches())
    assert max(batch.height for batch in batches) <= 200_000
    assert pl.concat(batches)["user"].cast(int).to_list() == list(range(450_000))


def test_preview_shows_the_layout_and_first_rows(tmp_path):
    path = tmp_path / "upload"
    path.write_text("CustomerID;SKU;Qty\n" + "1;a;2\n" * 50)
    shown = json.loads(preview(path, ReadOptions(), Destination()).model_dump_json())
    assert shown["layout"]["roles"] == {"user": "CustomerID", "item": "SKU", "quantity": "Qty"}
    assert shown["rows"] == [{"user": "1", "item": "a", "value": 2, "timestamp": None, "extra": None}] * 10
