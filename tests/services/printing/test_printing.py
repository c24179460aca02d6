import io
import zipfile
from collections import Counter

import polars as pl
import pytest
from PIL import Image

from app.services.printing import exports, mailing_list
from app.services.printing.order import open_order
from tests.printed import merge_records, page_texts, picture, zipped
from tests.samples import ratings

PINNED = ["i0", "i1", "i2", "i3"]
ITEMS = pl.DataFrame(
    {
        "item": PINNED,
        "title": ["=Tea & <b>jam</b>", "Crème brûlée", "Oats", "Rye"],
        "price": ["1.50", "2,00", "3 for 5", None],
        "image": ["photos/TEA.png", "https://shop.example/p/cr%C3%A8me.jpg?w=9", None, "absent.jpg"],
    }
)
USERS = pl.DataFrame({"user": [f"u{n}" for n in range(60)], "name": "=cmd()", "balance": "-1.50"})

pytestmark = pytest.mark.repeats("postgres")


@pytest.fixture(scope="module")
def dataset(service):
    return service.api.dataset("ratings", ratings(), items=ITEMS, users=USERS)


@pytest.fixture(scope="module")
def campaign(service, dataset):
    return service.api.built(dataset, method="best-rating", flyer_size=7, rules={"pinned": PINNED})


def download(api, path, **params):
    response = api.send("GET", path, params=params)
    assert response.is_success, response.text
    return response.content


def upload(files):
    return {"files": {"file": ("pictures.zip", zipped(files))}}


def assert_quantities_add_up(api, campaign):
    mailing, quantities = (api.table(f"{campaign}/{name}.csv") for name in ("mailing-list", "print-quantities"))
    copies = Counter(dict(zip(quantities["version"], quantities["quantity"].cast(int), strict=True)))
    assert copies == Counter(mailing["version"])
    return copies


@pytest.mark.repeats()
def test_the_pdf_has_every_version_or_one(api, campaign):
    versions = api.table(f"{campaign}/print-quantities.csv")["version"].to_list()
    texts = page_texts(download(api, f"{campaign}/flyers.pdf"))
    assert len(texts) == len(versions) > 1
    for version, text in zip(versions, texts, strict=True):
        assert all(wanted in text for wanted in (version, *ITEMS["title"], "1.50", "2.00", "3 for 5"))
    assert page_texts(download(api, f"{campaign}/flyers.pdf", version=versions[1])) == texts[1:2]
    assert set(api.table(f"{campaign}/mailing-list.csv", version=versions[1])["version"]) == {versions[1]}
    assert "no version 'V99'" in api.refused(404, "GET", f"{campaign}/flyers.pdf", params={"version": "V99"})


def test_print_settings_need_no_rebuild_and_a_refusal_comes_before_any_byte(api):
    dataset = api.dataset("ratings", ratings(), items=ITEMS)
    settings = {"method": "best-rating", "rules": {"pinned": PINNED}}
    campaign = api.built(dataset, **settings)
    name = campaign.rpartition("/")[2]
    api.campaign(dataset, name, print={"headline": "Spring", "price_prefix": "£"}, **settings)
    [text] = page_texts(download(api, f"{campaign}/flyers.pdf"))
    assert "Spring" in text and "£1.50" in text
    api.result(api.upload(dataset, "item,title\ni0,春\n", table="items"))
    assert "in item 'i0'" in api.get(f"{campaign}/editions/1/print-check")["unprintable"]
    for file in ("flyers.pdf", "print.zip"):
        assert "in item 'i0'" in api.refused(422, "GET", f"{campaign}/{file}")
    assert api.get(f"{campaign}/editions/1")["exported_at"] is None


def test_prices_from_receipts_are_printed_only_once_confirmed(api):
    lines = ratings().select("user", "item", quantity=1, price=pl.lit("7.77"))
    dataset = api.dataset("purchases", lines, items=ITEMS)
    campaign = api.built(dataset, groups=1, rules={"pinned": PINNED})

    def printed():
        [text] = page_texts(download(api, f"{campaign}/flyers.pdf"))
        [record] = merge_records(download(api, f"{campaign}/data-merge.txt"))
        table = zipfile.ZipFile(io.BytesIO(download(api, f"{campaign}/print.zip"))).read("flyers.csv").decode()
        assert "1.50" in text and "1.50" in table
        assert ("7.77" in text) == ("7.77" in record.values()) == ("7.77" in table)
        return "7.77" in text

    check = api.get(f"{campaign}/editions/1/print-check")
    assert check["inferred_prices"] == [
        {"item": "i3", "title": "Rye", "price": "7.77", "printed": "7.77", "confirmed": False}
    ]
    assert not printed()
    assert api.call("PUT", f"{campaign}/editions/1/price-confirmation")["prices_confirmed"] and printed()
    api.call("DELETE", f"{campaign}/editions/1/price-confirmation")
    assert not printed()


def test_a_swap_withdraws_the_price_confirmation(api):
    campaign = api.built(api.dataset("purchases", ratings().select("user", "item", price=pl.lit("7.77"))), groups=1)
    api.call("PUT", f"{campaign}/editions/1/price-confirmation")
    api.call("POST", f"{campaign}/editions/1/swaps", {"item": api.flyer(campaign, "u1")["items"][0]["item"]})
    assert not api.get(f"{campaign}/editions/1/print-check")["prices_confirmed"]


@pytest.mark.repeats()
def test_quantities_add_up_with_shared_versions_control_arms_and_suppression(api):
    dataset = api.dataset("ratings", ratings())
    holdout = {"no_flyer": 0.2, "single_flyer": 0.2}
    campaign = api.built(dataset, method="best-rating", groups=4, flyer_size=2, holdout=holdout)
    shared = api.built(dataset, method="best-rating", rules={"pinned": PINNED})
    assert assert_quantities_add_up(api, campaign).total() == 48
    assert list(assert_quantities_add_up(api, shared).values()) == [60]
    one_of_each_arm = api.table(f"{campaign}/mailing-list.csv").unique("arm")["user"].to_list()
    api.call("POST", f"/datasets/{dataset}/suppressions", {"users": one_of_each_arm})
    assert assert_quantities_add_up(api, campaign).total() == 46
    api.call("POST", f"/datasets/{dataset}/suppressions", {"users": USERS["user"].to_list()})
    assert assert_quantities_add_up(api, campaign).total() == 0


def test_a_zip_adds_up_when_a_customer_is_suppressed_while_it_is_made(api, service):
    dataset = api.dataset("ratings", ratings())
    order = open_order(service.backend(), api.built(dataset, method="best-rating").rpartition("/")[2], None)
    api.call("POST", f"/datasets/{dataset}/suppressions", {"users": ["u1"]})
    archive = zipfile.ZipFile(io.BytesIO(b"".join(exports.EXPORTS["print.zip"].write(order))))
    mailing, quantities = (pl.read_csv(archive.read(f"{name}.csv")) for name in ("mailing-list", "print-quantities"))
    assert quantities["quantity"].sum() == mailing.height == 59


def test_the_mailing_list_is_the_same_in_small_slices(api, service, monkeypatch):
    dataset = api.dataset("ratings", ratings(), users=USERS[10:])
    api.result(api.upload(dataset, "user,name,group\nu20,Ann,a\nu20,Ann,b\n", table="users"))
    campaign = api.built(dataset, method="best-rating", customer_attributes=["balance", "group"])
    mailing = api.table(f"{campaign}/mailing-list.csv")
    assert mailing.columns == ["user", "group", "name", "balance", "attribute_group", "version"]
    assert mailing["user"].to_list() == sorted(USERS["user"])
    cells = {user: rest for user, *rest in mailing.drop("group", "version").rows()}
    assert (cells["u1"], cells["u20"]) == ([None, None, None], ["Ann", "-1.50", "a|b"])
    assert cells["u21"] == ["'=cmd()", "-1.50", None]
    monkeypatch.setattr(mailing_list, "SLICE_CELLS", 60)
    chunks = list(exports.open_export(service.backend(), campaign.rpartition("/")[2], "mailing-list.csv").chunks)
    assert len(chunks) > 5 and b"".join(chunks) == download(api, f"{campaign}/mailing-list.csv")


def test_pictures_reach_the_pdf_the_data_merge_file_and_the_zip(api, dataset, campaign):
    path = f"/datasets/{dataset}/pictures"
    files = {
        "a/tea.jpg": picture("red"),
        "crème.png": picture("green", "PNG"),
        "i2.jpg": picture("blue", size=(1500, 750)),
    }
    clutter = {"notes.txt": "x", "__MACOSX/a/._tea.jpg": "x"}
    stored = api.call("POST", path, **upload(files | clutter))
    assert (stored["stored"], stored["skipped"]) == (3, ["notes.txt"])
    assert api.get(path)["items"] == ["crème.png", "i2.jpg", "tea.jpg"]
    for thumbnail, size in ((False, (1200, 600)), (True, (400, 200))):
        assert Image.open(io.BytesIO(download(api, f"{path}/i2.jpg", thumbnail=thumbnail))).size == size
    api.call("POST", path, **upload({"tea.jpg": picture("yellow")}))
    archive = zipfile.ZipFile(io.BytesIO(download(api, f"{campaign}/print.zip")))
    for name in exports.EXPORTS.keys() - {"print.zip", "control-list.csv"}:
        assert archive.read(name) == download(api, f"{campaign}/{name}")
    record = merge_records(archive.read("data-merge.txt"))[0]
    images = {record[f"item_{rank}"]: record[f"@image_{rank}"] for rank in range(1, 8)}
    for item, name in (("i0", "tea.jpg"), ("i1", "crème.png"), ("i2", "i2.jpg")):
        assert archive.read(images[item]) == download(api, f"{path}/{name}")
        assert archive.read(images[item]) in archive.read("flyers.pdf")
    assert Image.open(archive.open(images["i0"])).getpixel((0, 0)) == pytest.approx((255, 255, 0), abs=3)
    assert set(PINNED) & set(api.get(f"{campaign}/editions/1/print-check")["without_picture"]) == {"i3"}
    api.call("DELETE", path)
    assert "no picture" in api.refused(404, "GET", f"{path}/tea.jpg")


def test_a_bad_zip_stores_nothing(api):
    path = f"/datasets/{api.dataset()}/pictures"
    files = {"good.jpg": picture("red"), "cut.png": picture("red", "PNG")[:-40]}
    assert "'cut.png' is damaged" in api.refused(422, "POST", path, **upload(files))
    assert api.get(path)["total"] == 0


def test_a_reader_gets_no_file_but_the_flyers(api, campaign):
    reader = api.with_key(name="shop")
    statuses = {name: reader.send("GET", f"{campaign}/{name}").status_code for name in exports.EXPORTS}
    assert statuses == dict.fromkeys(exports.EXPORTS, 403) | {"flyers.csv": 200}


def test_the_printer_gets_what_is_printed_and_names_and_addresses(api):
    items = ITEMS.with_columns(cost=pl.lit("0.4242"), supplier=pl.lit("Wholesaler"))
    address = dict.fromkeys(["First Name", "lastName", "Shipping Address 1", "ZIP_CODE", "Straße"], "x")
    private = {"income": "98765", "Email Address": "a@example.com", "store name": "Harbour", "tier": "gold"}
    dataset = api.dataset(
        "ratings", ratings(), items=items, users=pl.DataFrame({"user": USERS["user"]} | address | private)
    )
    settings = {"rules": {"pinned": PINNED}, "holdout": {"no_flyer": 0.25}}
    campaign = api.built(dataset, **settings)

    def unpacked():
        archive = zipfile.ZipFile(io.BytesIO(download(api, f"{campaign}/print.zip")))
        files = {name: archive.read(name) for name in archive.namelist()}
        return files, str([*files.values(), merge_records(files["data-merge.txt"])])

    files, text = unpacked()
    assert not [secret for secret in ("0.4242", "Wholesaler", *private.values()) if secret in text]
    mailing, controls = pl.read_csv(files["mailing-list.csv"]), api.table(f"{campaign}/control-list.csv")
    assert mailing.columns == ["user", "group", *address, "version", "arm"] and "control-list.csv" not in files
    assert (mailing.height, sorted([*mailing["user"], *controls["user"]])) == (45, sorted(USERS["user"]))
    check = api.get(f"{campaign}/editions/1/print-check")
    assert (check["list_columns"], check["withheld_columns"]) == (list(address), list(private))

    name = campaign.rpartition("/")[2]
    api.campaign(dataset, name, customer_attributes=["tier"], item_attributes=["supplier"], **settings)
    assert [secret for secret in ("0.4242", "Wholesaler", *private.values()) if secret in unpacked()[1]] == [
        "Wholesaler",
        "gold",
    ]
    assert "'tier'" in api.refused(
        422, "PUT", campaign, {"dataset": dataset, "groups": 3, "customer_attributes": ["teir"]}
    )
    api.result(api.upload(dataset, USERS, table="users", mode="replace"))
    api.campaign(dataset, name, customer_attributes=["tier"], print={"headline": "Still saved"})


def test_a_lock_freezes_all_that_is_printed_but_not_consent(api):
    lines = ratings().select("user", "item", price=pl.lit("7.77"))
    dataset = api.dataset("purchases", lines, items=ITEMS, users=USERS.with_columns(street=pl.lit("Old Road")))
    pictures, rules = f"/datasets/{dataset}/pictures", {"pinned": PINNED}
    api.call("POST", pictures, **upload({"tea.jpg": picture("red")}))
    campaign = api.built(dataset, rules=rules)
    name = campaign.rpartition("/")[2]
    api.campaign(dataset, name, rules=rules, print={"headline": "November", "page_size": "A5"})
    api.call("PUT", f"{campaign}/editions/1/price-confirmation")
    api.call("PUT", f"{campaign}/editions/1/lock")

    def printed():
        archive = zipfile.ZipFile(io.BytesIO(download(api, f"{campaign}/print.zip")))
        return {file: archive.read(file) for file in archive.namelist()}

    november, online = printed(), api.with_key().flyer(campaign, "u1")
    january = {"print": {"headline": "January"}, "item_attributes": ["title"], "customer_attributes": ["balance"]}
    api.campaign(dataset, name, rules=rules, **january)
    api.call("POST", pictures, **upload({"tea.jpg": picture("blue"), "i2.jpg": picture("green")}))
    api.result(api.upload(dataset, USERS.with_columns(street=pl.lit("New Road")), table="users", mode="replace"))
    api.call("PUT", f"{campaign}/editions/1/lock")
    assert "locked" in api.refused(409, "DELETE", f"{campaign}/editions/1/price-confirmation")
    assert api.with_key().flyer(campaign, "u1") == online
    assert printed() == november and "November" in page_texts(november["flyers.pdf"])[0]
    api.call("POST", f"/datasets/{dataset}/suppressions", {"users": ["u1"]})
    assert assert_quantities_add_up(api, campaign).total() == 59

    api.call("DELETE", f"{campaign}/editions/1/lock")
    assert "January" in page_texts(printed()["flyers.pdf"])[0] and b"New Road" in printed()["mailing-list.csv"]
