"""Suppression and erasure."""

import io
import secrets
import zipfile
from urllib.parse import quote

import polars as pl
import pytest
import redis

from app.storage.tables import metadata
from tests.harness import eventually
from tests.samples import ratings, shop

pytestmark = pytest.mark.repeats("postgres")


@pytest.mark.repeats()
def test_a_suppressed_customer_is_gone_at_once_even_from_a_locked_edition(api):
    dataset = api.dataset("ratings", ratings())
    campaign = api.built(dataset)
    api.call("PUT", f"{campaign}/editions/1/lock")
    flyer = api.flyer(campaign, "u1")
    assert api.call("POST", f"/datasets/{dataset}/suppressions", {"users": ["u1", "u1", "future"]}) == {
        "added": 2,
        "unmatched": ["future"],
    }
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
    with service.backend().db.read() as session:
        found += [str(session.execute(table.select()).all()).encode() for table in metadata.sorted_tables]
    if url := service.settings.get("redis_url"):
        with redis.Redis.from_url(url) as cache:
            for key in cache.scan_iter(f"{service.settings['redis_prefix']}:cache:*"):
                found += [key, str(cache.hgetall(key)).encode()]
    return b"\n".join(found)


@pytest.mark.repeats()
def test_an_erased_id_is_nowhere(service, api):
    def renamed(table):
        return table.with_columns(
            user=pl.format("erase-{}@example.com", "user"), email=pl.format("erase-{}@example.com", "user")
        )

    users = renamed(shop()["users"])
    gone, kept = users["user"].gather_every(15).to_list(), users["user"][1]
    dataset = api.dataset("purchases", renamed(shop()["interactions"]), users=users)
    api.result(api.upload(dataset, f"user,item\n{gone[0].upper()},10001\n"))
    assert gone[1] in api.failure(api.upload(dataset, f"user,item,quantity\na,b,1\nx,y,{gone[1]}\n"))
    campaign = api.built(
        dataset, rules={"customers": {"exclude": [gone[2]], "where": [{"attribute": "email", "none_of": [gone[4]]}]}}
    )
    api.call("PUT", f"{campaign}/editions/1/lock")
    api.call("POST", f"/datasets/{dataset}/suppressions", {"users": [gone[3]]})
    api.flyer(campaign, gone[0])
    assert all(user.encode() in everything_stored(service) for user in gone[:1])
    for user in gone:
        api.call("DELETE", f"/datasets/{dataset}/users/{user}")
    stored = everything_stored(service)
    assert [user for user in gone if user.encode() in stored] == []
    assert kept.encode() in stored and not api.flyer(campaign, kept)["fallback"]
    api.refused(404, "GET", f"{campaign}/users/{gone[0]}/flyer")
    assert sum(each["print_run"] for each in api.get(f"{campaign}/flyers")["items"]) == 300 - len(gone)
    for user in (gone[0], "still-to-come"):
        api.refused(404, "DELETE", f"/datasets/{dataset}/users/{user}")
        api.refused(404, "GET", f"{campaign}/users/{user}/flyer")

    api.result(api.upload(dataset, users, table="users"))
    rebuilt = api.table(f"{campaign}/mailing-list.csv", edition=api.build(campaign)["edition"])
    assert rebuilt.height == 300 - len(gone) and not set(gone) & set(rebuilt["user"])
    api.call("DELETE", f"/datasets/{dataset}/suppressions/{gone[3]}")
    assert gone[3] in api.table(f"{campaign}/mailing-list.csv", edition=api.build(campaign)["edition"])["user"]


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


SPELLINGS = {
    "17850": [" 17850", "17850\u00a0", "\ufeff17850\t", 17850],
    "Buyer@Example.com": ["buyer@example.com", " BUYER@EXAMPLE.COM"],
    "Zo\u00eb": ["Zoe\u0308"],
}


def test_an_id_is_the_same_customer_however_it_comes_in(api):
    stored = dict(zip(("u1", "u2", "u3"), SPELLINGS, strict=True))
    dataset = api.dataset("ratings", ratings().with_columns(pl.col("user").replace(stored)))
    campaign = api.built(dataset, method="best-rating")
    for user, spellings in SPELLINGS.items():
        flyer = api.flyer(campaign, user)
        pairs = [{"user": each, "item": " i1"} for each in (user, *spellings)]
        answers = api.call("POST", f"{campaign}/predictions", {"pairs": pairs})["predictions"]
        assert {(each["rating"], each["fallback"]) for each in answers} == {(answers[0]["rating"], False)}
        api.call("POST", f"/datasets/{dataset}/interactions", [pair | {"rating": 5} for pair in pairs])
        for spelling in spellings:
            assert api.flyer(campaign, str(spelling)) == flyer
            answer = api.call("POST", f"/datasets/{dataset}/suppressions", {"users": [spelling]})
            assert answer == {"added": 1, "unmatched": []}
            assert user not in api.table(f"{campaign}/mailing-list.csv")["user"]
            api.call("DELETE", f"/datasets/{dataset}/suppressions/{quote(str(spellings[0]))}")
    assert (api.get(f"/datasets/{dataset}")["users"], api.get(f"/datasets/{dataset}")["items"]) == (60, 30)
    left_out = api.built(dataset, rules={"customers": {"exclude": [each[0] for each in SPELLINGS.values()]}})
    assert set(api.table(f"{left_out}/mailing-list.csv")["user"]) == set(ratings()["user"]) - set(stored)


def test_a_list_of_suppressions_that_is_sent_again_brings_no_erased_id_back(api):
    dataset = api.dataset("ratings", ratings())
    listed = f"/datasets/{dataset}/suppressions"
    for user in ("u1", "u2"):
        api.call("DELETE", f"/datasets/{dataset}/users/{user}")
    api.call("DELETE", f"{listed}/u2")
    assert api.call("POST", listed, {"users": ["u1", "u2", "u3"]})["added"] == 2
    assert api.get(listed)["items"] == ["u3"]
    api.result(api.upload(dataset, ratings()))
    assert not {"u1", "u2", "u3"} & set(api.table(f"{api.built(dataset)}/mailing-list.csv")["user"])


def test_the_ids_that_match_nobody_are_listed_every_time(api):
    dataset = api.dataset("ratings", ratings(), users="user,town\nquiet,Leeds\n")
    for added in (4, 0):
        answer = api.call("POST", f"/datasets/{dataset}/suppressions", {"users": ["U1", "u1", "quiet", "u1.0"]})
        assert answer == {"added": added, "unmatched": ["U1", "u1.0"]}


@pytest.mark.parametrize("user", ["u1", "never-imported"])
def test_erasure_removes_what_a_failed_import_quoted(service, api, user):
    dataset, name = api.dataset("ratings", ratings()), f"Surname{secrets.token_hex(4)}"
    job = api.upload(dataset, f'user,item,rating\nu2,i1,4\nu3,i1,4\nu1,i1,"{user} {name}, Harrogate"\n')
    assert name in api.failure(job)
    plain = api.call("POST", f"{api.campaign(dataset, groups=61)}/editions")
    reason = api.failure(plain)
    api.call("DELETE", f"/datasets/{dataset}/users/{user}")
    assert name.encode() not in everything_stored(service)
    assert "erased" in api.failure(job) and api.failure(plain) == reason


def test_erasure_removes_a_class_that_only_that_customer_had(service, api):
    secret = f"Town{secrets.token_hex(4)}"
    users = pl.DataFrame({"user": [f"u{n}" for n in range(60)], "shelf": ["a", "b"] * 30})
    users = users.with_columns(town=pl.Series([secret] + ["York", "Hull"] * 29 + ["York"]))
    dataset, classifier = api.dataset("ratings", users=users), f"/classifiers/{secrets.token_hex(4)}"
    api.call("PUT", classifier, {"dataset": dataset, "table": "users", "target": "town", "folds": 2})
    api.result(api.call("POST", f"{classifier}/trainings"))
    assert secret in api.get(f"{classifier}/report")["report"]["test"]["classes"]
    api.call("DELETE", f"/datasets/{dataset}/users/u0")
    assert secret not in str(api.get(f"{classifier}/report"))
    eventually(lambda: api.get(classifier)["version"] == 2)
    test = api.get(f"{classifier}/report")["report"]["test"]
    assert (test["classes"], len(test["confusion"])) == (["Hull", "York"], 2)
    assert secret.encode() not in everything_stored(service)


def test_erasure_removes_a_file_name_that_holds_the_id(api):
    dataset = api.dataset("ratings", ratings())
    job = api.call("POST", f"/datasets/{dataset}/imports", files={"file": ("orders of u1.csv", ratings().write_csv())})
    assert api.result(job)["file"] == job["file"] == "orders of u1.csv"
    api.call("DELETE", f"/datasets/{dataset}/users/u1")
    assert "of u1" not in str([api.ended(job), api.get(f"/datasets/{dataset}/imports")])
