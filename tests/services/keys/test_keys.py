"""Who may do what."""

import re
import socket

import polars as pl
import pytest

from tests.harness import ADMIN_KEY, Api
from tests.samples import ratings, shop

FOR_READERS = {
    "get_user_flyer",
    "match_basket",
    "predict",
    "classify",
    "get_top_items",
    "list_flyers",
    "get_group_flyer",
    "get_group_model",
    "export_flyers_csv",
}

pytestmark = pytest.mark.repeats("postgres")


@pytest.fixture(scope="module")
def campaign(service):
    return service.api.built(service.api.dataset("purchases", **shop()))


def test_every_route_refuses_the_wrong_keys(api):
    default, limited = api.with_key(), api.with_key(campaigns=["another"])
    reader = api.with_key(campaigns=["1"], classifiers=["1"])
    routes = [
        (method.upper(), re.sub(r"\{\w+}", "1", path.removeprefix("/v1")), operation["operationId"])
        for path, operations in api.http.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
        if path.startswith("/v1")
    ]
    assert {name for _, _, name in routes} > FOR_READERS
    for method, path, name in routes:
        for header in ("", "Bearer wrong", f"Basic {ADMIN_KEY}"):
            api.refused(401, method, path, headers={"Authorization": header})
        limited.refused(403, method, path)
        assert (reader.send(method, path).status_code != 403) == (name in FOR_READERS), name
        assert (default.send(method, path).status_code != 403) == (name in FOR_READERS and "classifiers" not in path)


def test_a_revoked_key_stops_at_once_and_is_never_shown_again(service, api, campaign):
    key = api.call("POST", "/keys", {"name": "till", "campaigns": [campaign.rpartition("/")[2]]})
    reader = Api(api.url, key["key"])
    assert reader.flyer(campaign, "C000001") == api.flyer(campaign, "C000001")
    reader.refused(403, "GET", f"{campaign}/flyers", params={"edition": 1})
    api.call("DELETE", f"/keys/{key['id']}")
    reader.refused(401, "GET", f"{campaign}/users/C000001/flyer")
    with service.backend().db.read() as session:
        stored = str(session.connection().exec_driver_sql("SELECT * FROM keys").all())
    for text in (stored, str(api.get("/keys")), service.log.read_text()):
        assert key["key"] not in text and ADMIN_KEY not in text


def test_a_reader_sees_only_the_listed_attributes(api, campaign):
    reader = api.with_key()

    def seen():
        answers = [
            reader.flyer(campaign, "C000001"),
            reader.get(f"{campaign}/groups/1/model"),
            reader.get(f"{campaign}/flyers")["items"][0],
        ]
        columns = reader.table(f"{campaign}/flyers.csv").columns[4:-1]
        return {*columns, *(name for answer in answers for entry in answer["items"] for name in entry["attributes"])}

    assert seen() == {"title", "price", "category"}
    assert "margin" in api.table(f"{campaign}/flyers.csv").columns
    api.campaign(api.get(campaign)["dataset"], campaign.rpartition("/")[2], item_attributes=["brand"])
    assert seen() == {"brand"}


@pytest.mark.parametrize(
    ("path", "key", "status"),
    [("imports", "wrong", b"401"), ("imports", ADMIN_KEY, b"413"), ("interactions", ADMIN_KEY, b"413")],
    ids=range(3),
)
def test_a_refusal_comes_before_the_body_is_sent(service, path, key, status):
    headers = f"Host: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {10**11}"
    head = f"POST /v1/datasets/x/{path} HTTP/1.1\r\n{headers}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", service.port), timeout=20) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).split()[1] == status


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(api):
    endless = (b" " * 2**20 for _ in range(66))
    assert "64 MiB" in api.refused(413, "POST", "/datasets/x/interactions", content=endless)


def test_a_reader_learns_nothing_of_items_that_the_rules_keep_off(api):
    items = pl.DataFrame({"item": ["i1", "i2", "i3"], "title": ["Secret one", "Secret two", "Tea"]})
    dataset = api.dataset("ratings", ratings(), items=items.with_columns(launched=pl.Series(["yes", "no", "yes"])))
    rules = {"items": {"exclude": ["i1"], "where": [{"attribute": "launched", "none_of": ["no"]}]}}
    path = f"{api.built(dataset, rules=rules)}/groups/1/model"
    seen, everything = api.with_key().get(path), api.get(path)
    assert seen["items"] == [entry for entry in everything["items"] if entry["item"] not in ("i1", "i2")]
    assert (seen["total"], everything["total"]) == (28, 30)
    pairs = [{"user": "u1", "item": item} for item in ("i1", "i2", "no such item")]
    answers = api.with_key().call("POST", path.replace("groups/1/model", "predictions"), {"pairs": pairs})[
        "predictions"
    ]
    assert {(each["rating"], each["fallback"]) for each in answers} == {(answers[2]["rating"], True)}


def test_a_reader_cannot_tell_why_a_customer_gets_no_flyer(api):
    dataset = api.dataset("ratings", ratings())
    campaign = api.built(dataset, holdout={"no_flyer": 0.2}, rules={"customers": {"exclude": ["u1"]}})
    held_out, suppressed = (api.table(f"{campaign}/{name}-list.csv")["user"][0] for name in ("control", "mailing"))
    api.call("POST", f"/datasets/{dataset}/suppressions", {"users": [suppressed]})

    def heard(client, user):
        (answer,) = client.call("POST", f"{campaign}/predictions", {"pairs": [{"user": user, "item": "i1"}]})[
            "predictions"
        ]
        reasons = (
            client.refused(404, "GET", f"{campaign}/users/{user}/flyer"),
            client.refused(404, "POST", f"{campaign}/flyer", {"user": user}),
        )
        return *reasons, answer["rating"], answer["fallback"]

    reader, users = api.with_key(), ("u1", held_out, suppressed)
    assert len({heard(reader, user) for user in users}) == 1
    assert len({heard(api, user) for user in users}) == 3


def test_keys_and_jobs_do_not_pass_to_a_new_campaign_of_the_same_name(api):
    dataset = api.dataset("ratings", ratings())
    campaign, other = api.built(dataset), api.built(dataset)
    name = campaign.rpartition("/")[2]
    reader = api.with_key(campaigns=[name, other.rpartition("/")[2]])
    failed = api.call("POST", f"{campaign}/backtests", {"groups": [61]})
    api.failure(failed)
    api.call("DELETE", campaign)
    api.built(dataset, name=name)
    reader.refused(403, "GET", f"{campaign}/users/u1/flyer")
    assert reader.flyer(other, "u1")
    assert [job["kind"] for job in api.get("/jobs", subject=name)["items"]] == ["edition"]
    assert "deleted" in api.refused(409, "POST", f"/jobs/{failed['id']}/retry")
