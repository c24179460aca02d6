"""Suppression and erasure."""

import io
import zipfile

import polars as pl
import pytest
import redis

from app.storage.tables import metadata
from tests.samples import ratings, shop


def test_a_suppressed_customer_is_gone_at_once_even_from_a_locked_edition(api):
    dataset = api.dataset("ratings", ratings())
    campaign = api.built(dataset)
    api.call("PUT", f"{campaign}/editions/1/lock")
    flyer = api.flyer(campaign, "u1")
    assert api.call("POST", f"/datasets/{dataset}/suppressions", {"users": ["u1", "u1", "future"]}) == {"added": 2}
    api.result(api.upload(dataset, ratings(), mode="replace"))
    for user in ("u1", "future"):
        assert "suppression" in api.refused(404, "GET", f"{campaign}/users/{user}/flyer")
        api.refused(404, "POST", f"{campaign}/flyer", {"user": user, "basket": [{"item": "i1", "rating": 5}]})
    assert "u1" not in api.table(f"{campaign}/mailing-list.csv")["user"]
    assert "u1" not in api.table(f"/datasets/{dataset}/interactions.parquet")["user"]
    assert "u1" not in api.get(f"{campaign}/groups/{flyer['group']}/members")["items"]
    assert api.call("POST", f"{campaign}/predictions", {"pairs": [{"user": "u1", "item": "i1"}]})["predictions"][0][
        "fallback"
    ]
    assert sum(each["print_run"] for each in api.get(f"{campaign}/flyers")["items"]) == 59
    assert api.get(f"/datasets/{dataset}/suppressions")["items"] == ["u1", "future"]

    without = api.built(api.dataset("ratings", ratings().filter(pl.col("user") != "u1")))
    assert api.table(f"{api.built(dataset)}/flyers.csv").equals(api.table(f"{without}/flyers.csv"))

    api.call("DELETE", f"/datasets/{dataset}/suppressions/u1")
    assert api.flyer(campaign, "u1") == flyer
    assert sum(each["print_run"] for each in api.get(f"{campaign}/flyers")["items"]) == 60


def everything_stored(service):
    """The bytes of every file, row and cache entry, and of the log."""
    found = [service.log.read_bytes()]
    for path in service.data_dir.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        found.append(pl.read_parquet(content).write_csv().encode() if path.suffix == ".parquet" else content)
        if zipfile.is_zipfile(io.BytesIO(content)):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                found += map(archive.read, archive.namelist())
    with service.backend().db.read() as connection:
        found += [str(connection.execute(table.select()).all()).encode() for table in metadata.sorted_tables]
    if url := service.settings.get("redis_url"):
        with redis.Redis.from_url(url) as cache:
            for key in cache.scan_iter(f"{service.settings['redis_prefix']}:cache:*"):
                found += [key, str(cache.hgetall(key)).encode()]
    return b"\n".join(found)


def test_an_erased_id_is_nowhere(service, api):
    def renamed(table):
        return table.with_columns(
            user=pl.format("erase-{}@example.com", "user"), email=pl.format("erase-{}@example.com", "user")
        )

    users = renamed(shop()["users"])
    gone, kept = users["user"].gather_every(15).to_list(), users["user"][1]
    dataset = api.dataset("purchases", renamed(shop()["interactions"]), users=users)
    assert api.result(api.upload(dataset, f"user,item\n{gone[0].upper()},10001\n"))["case_twins"]["users"]
    assert gone[1] in api.failure(api.upload(dataset, f"user,item,quantity\na,b,1\nx,y,{gone[1]}\n"))
    campaign = api.built(dataset, rules={"customers": {"exclude": [gone[2]]}})
    api.call("PUT", f"{campaign}/editions/1/lock")
    api.call("POST", f"/datasets/{dataset}/suppressions", {"users": [gone[3]]})
    api.flyer(campaign, gone[0])
    assert all(user.encode() in everything_stored(service) for user in gone[:1])
    for user in gone:
        api.call("DELETE", f"/datasets/{dataset}/users/{user}")
    stored = everything_stored(service)
    assert [user for user in gone if user.encode() in stored] == []
    assert kept.encode() in stored and not api.flyer(campaign, kept)["fallback"]
    assert api.flyer(campaign, gone[0])["fallback"]
    assert sum(each["print_run"] for each in api.get(f"{campaign}/flyers")["items"]) == 301 - len(gone)
    api.refused(404, "DELETE", f"/datasets/{dataset}/users/{gone[0]}")

    api.result(api.upload(dataset, users, table="users"))
    assert "suppression" in api.refused(404, "GET", f"{campaign}/users/{gone[3]}/flyer")


@pytest.mark.parametrize("method", ["best-response", "best-rating", "predict-and-cluster"])
def test_erasure_changes_the_stored_model_but_nobody_elses_answers(service, api, method):
    dataset = api.dataset("ratings", ratings())
    before = set(service.data_dir.glob("files/editions/*/model.npz"))
    campaign = api.built(dataset, method=method)
    (model,) = set(service.data_dir.glob("files/editions/*/model.npz")) - before
    content, flyer = model.read_bytes(), api.flyer(campaign, "u2")
    api.call("DELETE", f"/datasets/{dataset}/users/u1")
    assert model.read_bytes() != content
    assert api.flyer(campaign, "u2") == flyer
    assert api.get(f"/datasets/{dataset}")["interactions"] == ratings().filter(pl.col("user") != "u1").height
