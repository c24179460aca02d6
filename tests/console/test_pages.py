import io
import re
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import Engine, event

from app.api.app import create_app
from app.console import background, campaign_form
from app.console.app import add_console
from app.console.charts import Curves, Point, round_ticks
from app.console.words import reworded
from app.formats.read.options import Ambiguous, ReadOptions
from app.services.campaigns.settings import CampaignSettings
from app.services.common.rows import find
from app.services.datasets.imports import queue_import
from app.services.jobs import queue
from app.storage.tables import DatasetRow
from tests.harness import ADMIN_KEY
from tests.samples import ratings

EVERY_SETTING = {
    "groups": 4,
    "rules": {
        "items": {
            "only": ["i1"],
            "exclude": ['a, "b"'],
            "where": [{"attribute": "price", "at_least": 1, "at_most": 2.5}],
        },
        "customers": {"where": [{"attribute": "joined", "at_most": "2026-01-31", "none_of": ["x,y", "z"]}]},
        "limits": [{"attribute": "category", "value": "Wine", "least": 1}],
        "never": [
            {"customers": [{"attribute": "a", "one_of": ["b"]}], "items": [{"attribute": "c", "at_most": 2}]},
            {"customers": [{"attribute": "a", "one_of": ["b"]}] * 2, "items": [{"attribute": "c", "at_most": 2}]},
        ],
        "stocked": {"customers": "store", "items": "stores"},
        "reach": [{"item": "i1", "at_least": 9}],
        "sections": [{"value": "Wine", "count": 1}],
        "household": ["street", "postcode"],
        "dormant_days": None,
        "count_repeats": False,
    },
    "holdout": {"no_flyer": 0.07, "single_flyer": 1 / 3},
    "schedule": {"cron": "*/30 6 * * 1-5", "time_zone": "Europe/London"},
    "dates": {"starts": "2026-03-01", "ends": "2026-03-07"},
    "timing": {"lead_days": 0, "length_days": 7},
    "costs": {"per_piece": 0.6, "margin": 1 / 3},
    "print": {"page_size": [200, 280.5]},
}


@pytest.fixture(scope="module")
def dataset(served):
    return served.api.dataset(interactions=ratings(users=600))


def fields_of(settings, **changed):
    return dict(campaign_form.to_form(CampaignSettings(**settings)).values) | changed


def test_the_import_and_the_edition_list_what_was_taken_for_postage(console, api):
    dataset = api.dataset("purchases")
    job = api.upload(dataset, "user,item,title\n1,A,Mug\n2,B,Plate\n2,A,Mug\n1,P,Postage\n")
    api.result(job)
    campaign = api.built(dataset, groups=1, flyer_size=1)
    for page in (f"/jobs/{job['id']}", f"{campaign}/editions/1"):
        assert "P · Postage · named like a charge" in console.get(page).text


def test_saving_the_form_changes_only_what_was_edited(console, api, dataset):
    campaign = api.campaign(dataset, **EVERY_SETTING)
    before = api.get(campaign)
    shown = campaign_form.to_form(CampaignSettings(dataset=dataset, flyer_size=4, **EVERY_SETTING))
    fields = {name: shown.texts(name) for name in shown.values} | {"groups": "9"}
    assert console.post(f"{campaign}/settings", data=fields).status_code == 303
    assert api.get(campaign) == before | {"groups": 9}


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"groups": "0"}, "Number of flyers</a>: Give 1 or more."),
        ({"holdout.no_flyer": "half"}, "Give a percentage from 0 to 50"),
        ({"groups": "1", "holdout.single_flyer": "10"}, "so “Number of flyers” must be at least 2"),
        ({"schedule.repeat": "custom", "schedule.cron": "often"}, "needs five fields"),
    ],
)
def test_a_bad_setting_is_explained_and_the_rest_is_kept(console, api, dataset, changed, message):
    campaign = api.campaign(dataset)
    fields = fields_of({"dataset": dataset, "groups": 3}, **changed) | {"rules.pinned": "kept-as-typed"}
    response = console.post(f"{campaign}/settings", data=fields)
    assert response.status_code == 422
    assert message in response.text and "kept-as-typed" in response.text
    assert api.get(campaign)["rules"]["pinned"] == []


def test_a_new_campaign_never_overwrites_one(console, api, dataset):
    campaign = api.campaign(dataset)
    fields = {"name": campaign.split("/")[-1], "dataset": dataset, "flyer_size": 9}
    assert "That name is taken" in console.post("/new-campaign", data=fields).text
    assert api.get(campaign)["flyer_size"] == 4


def test_the_layout_is_saved_with_a_page_size_that_has_no_name(console, api, dataset):
    campaign = api.built(dataset, method="best-rating", print={"page_size": [200, 280.5]})
    before, address = api.get(campaign), f"{campaign}/editions/1/print"
    assert '<option value="200 × 280.5" selected>' in console.get(address).text
    fields = before["print"] | {"page_size": "200 × 280.5", "headline": ""}
    assert console.post(address, data=fields | {"bleed_mm": 99}).status_code == 422
    assert console.post(address, data=fields | {"bleed_mm": 5}).status_code == 303
    assert api.get(campaign) == before | {"print": before["print"] | {"bleed_mm": 5, "headline": ""}}


@contextmanager
def statements():
    seen = []

    def note(connection, cursor, statement, *_):
        seen.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(Engine, "before_cursor_execute", note)


def test_pages_do_not_grow_with_flyers_or_customers(served, api, dataset, monkeypatch):
    few, many = (api.built(dataset, method="best-rating", groups=groups) for groups in (3, 500))
    for campaign in (few, many):
        api.build(campaign)
    monkeypatch.setattr(background, "PATIENCE_SECONDS", 240)
    app = create_app(served.backend())
    add_console(app)
    client = TestClient(app, headers={"Origin": "http://testserver"})
    client.post("/console/sign-in", data={"key": ADMIN_KEY})

    def read(path):
        with statements() as seen:
            response = client.get(f"/console{path}")
        assert response.status_code == 200 and len(response.content) < 250_000
        assert not re.search(r"\b(members|customers|interactions)\b", " ".join(seen))
        return len(seen)

    for campaign in (few, many):
        for page in ("changes", "print"):
            client.get(f"/console{campaign}/editions/2/{page}")
    for page in ("", "/groups/1", "/changes", "/print"):
        assert read(f"{many}/editions/2{page}") == read(f"{few}/editions/2{page}") < 50
    assert client.get(f"/console{many}/editions/2?offset=12").text.count('class="flyer ') == 12


def test_the_comparison_follows_a_swap(console, api, dataset):
    campaign = api.built(dataset, method="best-rating")
    api.build(campaign)
    edition = f"{campaign}/editions/2"
    assert "same items as before" in console.get(f"{edition}/changes").text
    item = api.get(f"{campaign}/flyers")["items"][0]["items"][0]["item"]
    console.post(f"{edition}/groups/1/swap", data={"item": item})
    assert f"<li>{item}</li>" in console.get(f"{edition}/changes").text


def test_customers_without_a_place_are_explained(console, api, dataset):
    campaign = api.built(dataset, method="best-rating", rules={"customers": {"exclude": ["u1"]}})
    for user, answer in (("u1", "rules leave this customer out"), ("<nobody>", "known of <strong>&lt;nobody&gt;")):
        assert answer in console.post(f"{campaign}/editions/1/customer", data={"user": user}).text


def test_an_old_edition_can_be_printed_and_made_live(console, api, dataset):
    campaign = api.built(dataset, method="best-rating")
    api.build(campaign)
    one_version = console.post(f"{campaign}/editions/1/files/flyers.csv", data={"version": "V02"})
    assert one_version.headers["x-edition"] == "1" and "V02" in one_version.text and "V01" not in one_version.text
    console.post(f"{campaign}/editions/1/live")
    assert api.get(campaign)["live_edition"] == 1


def test_a_classifier_is_edited_cancelled_and_deleted(console, api):
    dataset = api.dataset(interactions=ratings(), users="user,age\nu1,30\n")
    api.call("PUT", "/classifiers/edited", {"dataset": dataset, "folds": 2})
    assert "Each customer’s age" in console.get("/classifiers/edited/settings").text
    console.post("/classifiers/edited/settings", data={"goal": "interactions:rating", "search": "full"})
    assert api.get("/classifiers/edited").items() >= {"search": "full", "folds": 2}.items()
    console.post(f"/jobs/{api.get('/jobs')['items'][0]['id']}/cancel")
    assert "The training was cancelled" in console.get("/classifiers/edited").text
    assert console.post(f"/datasets/{dataset}/delete").status_code == 409
    console.post("/classifiers/edited/delete")
    console.post(f"/datasets/{dataset}/imports/{api.get(f'/datasets/{dataset}/imports')['items'][-1]['id']}/undo")
    assert api.get(f"/datasets/{dataset}")["interactions"] == 0
    console.post(f"/datasets/{dataset}/delete")
    api.refused(404, "GET", f"/datasets/{dataset}")


def test_a_failed_import_is_listed_with_its_reason(console, api, dataset):
    job = api.upload(dataset, "user,item,rating\nu1,i1,<great>\n")
    api.failure(job)
    assert f"/jobs/{job['id']}" in console.get("/jobs?state=failed").text
    assert "&lt;great&gt;" in console.get(f"/jobs/{job['id']}").text


def test_a_second_try_at_an_import_keeps_its_choices(console, api, dataset):
    job = api.upload(dataset, "code,name\ni1,Tea\n", table="items", columns="item=sku", mode="replace")
    api.failure(job)
    page = console.get("/import", params={"again": job["id"], "answer": "sheet=Spring"}).text
    assert "Import items" in page and 'value="sku"' in page and 'value="Spring"' in page
    assert 'name="replace" value="on" checked' in page


@pytest.mark.parametrize("values", [[0], [0.91, 0.91], [-0.03, 0.4], [0.853, 0.987], [5, 12_345]])
def test_every_value_lies_inside_its_chart(values):
    chart = Curves({"": [Point(n + 1, value) for n, value in enumerate(values)]}, {})
    places = [place for point in chart.series[""] for place in (chart.x(point.groups), chart.y(point.value))]
    assert all(0 <= float(place.rstrip("%")) <= 100 for place in places)
    assert 2 <= len(round_ticks(values)) <= 7


def test_a_datasets_page_counts_what_was_just_posted(api, console):
    dataset = api.dataset(interactions=ratings())
    api.call("POST", f"/datasets/{dataset}/interactions", [{"user": "new", "item": "i1", "rating": 3}])
    assert f">{ratings().height + 1:,}<" in console.get(f"/datasets/{dataset}").text


def test_times_are_the_shops_own(console, api):
    dataset = api.dataset("purchases")
    api.call("PUT", f"/datasets/{dataset}", {"kind": "purchases", "time_zone": "Pacific/Auckland"})
    job = api.upload(dataset, "user,item\n1,A\n")
    api.result(job)
    campaign = api.campaign(dataset, "0 in Auckland", schedule={"cron": "0 6 * * MON", "time_zone": "Pacific/Auckland"})
    for path in ("/", f"{campaign}/settings"):
        assert re.search(r"Mon \d+ \w+ \d+, 06:00 NZ[SD]T", console.get(path).text)
    for path in ("/jobs", f"/jobs/{job['id']}", f"/datasets/{dataset}"):
        assert re.search(r"\d\d:\d\d NZ[SD]T", console.get(path).text)
    api.call("DELETE", campaign)


def test_a_cancelled_import_is_tried_again(served, console, api, dataset):
    backend, file = served.backend(), io.BytesIO(b"item,title\ni1,Tea\n")
    with backend.db.write() as session:  # an import waits for an earlier one, and this one never ends
        holder = queue.add(session, "import", find(session, DatasetRow, dataset).id, dataset, {}, queue.new_uid())
        holder.state, holder.lease_until = "running", 2**40
    job = queue_import(backend, dataset, file, ReadOptions(table="items"), "append", file_name="tea.csv")
    for uid in (job.id, holder.uid):
        console.post(f"/jobs/{uid}/cancel")
    page = console.get(f"/jobs/{job.id}").text
    assert "The import of tea.csv was cancelled" in page and f"/jobs/{job.id}/retry" in page
    console.post(f"/jobs/{job.id}/retry")
    assert api.result({"id": job.id})["file"] == "tea.csv"


def test_a_new_campaign_that_is_sent_twice_is_made_once(console, dataset):
    fields = {"name": "twice", "dataset": dataset, "flyer_size": 4}
    assert {console.post("/new-campaign", data=fields).headers["location"] for _ in range(2)} == {
        "/console/campaigns/twice/gain"
    }


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        ("No customer meets rules.customers.", "No customer meets “Only customers whose…”."),
        ("The item 'rules.pinned' in rules.pinned is new.", "The item 'rules.pinned' in “On every flyer” is new."),
        ("Name it in `columns`, such as `rating=Stars`.", "Choose it under “Which column is which?”."),
        ("Name its code page in `encoding`, such as `cp1250`.", "Name its code page in “Encoding”, such as `cp1250`."),
        (str(Ambiguous("It has several sheets.", "sheet", ["a", "b"])), "It has several sheets."),
    ],
)
def test_messages_use_the_forms_labels(message, plain):
    assert reworded(message) == plain


def test_a_rule_that_an_erasure_emptied_can_be_removed(console, api, dataset):
    campaign = api.campaign(dataset, rules={"customers": {"where": [{"attribute": "email", "none_of": []}]}})
    assert console.get(f"{campaign}/settings").status_code == 200
    shown = fields_of({"dataset": dataset, "groups": 3, "rules": api.get(campaign)["rules"]})
    assert "Fill in the rest of this row, or remove it" in console.post(f"{campaign}/settings", data=shown).text
    fields = fields_of({"dataset": dataset, "groups": 3, "flyer_size": 4}, opened="")
    assert console.post(f"{campaign}/settings", data=fields).status_code == 303
    assert api.get(campaign)["rules"]["customers"]["where"] == []


def test_ids_are_parted_as_mail_programs_part_them(console, api):
    dataset = api.dataset(interactions=ratings())
    console.post(f"/datasets/{dataset}/privacy/suppress", data={"users": 'a@x; b@y c@z\tAnn Lee\n"d;e"'})
    assert set(api.get(f"/datasets/{dataset}/suppressions")["items"]) == {"a@x", "b@y", "c@z", "Ann Lee", "d;e"}


def test_the_flyers_pages_speak_of_titles_and_of_those_not_mailed(console, api):
    dataset = api.dataset(interactions=ratings(), items="item,title\ni0,Mug\ni1,Red lunch bag\ni2,Blue lunch bag\n")
    campaign = api.built(dataset, groups=1, rules={"pinned": ["i0"]})
    swap = f"{campaign}/editions/1/groups/1/swap"
    assert "could mean 2 items" in console.post(swap, data={"item": "i0", "replacement": "lunch bag"}).text
    console.post(swap, data={"item": "i0"})
    api.build(campaign)
    console.post(f"/datasets/{dataset}/privacy/suppress", data={"users": "u1"})
    shown = console.post(f"{campaign}/editions/2/customer", data={"user": "u1"}).text
    assert "released: &#39;Mug (" in shown and "“Not mailed”" in shown and "A score" not in shown


def test_a_file_of_products_among_the_orders_is_pointed_to_its_place(console):
    shown = console.post("/import", files={"file": ("products.csv", b"sku,title,price\nA1,Mug,2\n")}).text
    assert "for the customer. If this is a file of products or customers" in shown
