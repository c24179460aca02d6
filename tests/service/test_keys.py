"""Who may do what."""

import re
import socket

import pytest

from tests.harness import ADMIN_KEY, Api
from tests.samples import shop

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


@pytest.fixture(scope="module")
def campaign(service):
    return service.api.built(service.api.dataset("purchases", **shop()))


def test_every_route_refuses_the_wrong_keys(api):
    reader, limited = api.with_key(), api.with_key(campaigns=["another"])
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


def test_a_revoked_key_stops_at_once_and_is_never_shown_again(service, api, campaign):
    key = api.call("POST", "/keys", {"name": "till", "campaigns": [campaign.rpartition("/")[2]]})
    reader = Api(api.url, key["key"])
    assert reader.flyer(campaign, "C000001") == api.flyer(campaign, "C000001")
    reader.refused(403, "GET", f"{campaign}/flyers", params={"edition": 1})
    api.call("DELETE", f"/keys/{key['id']}")
    reader.refused(401, "GET", f"{campaign}/users/C000001/flyer")
    with service.backend().db.read() as connection:
        stored = str(connection.exec_driver_sql("SELECT * FROM keys").all())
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
