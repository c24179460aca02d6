"""HCC-Learn through the running service."""

import io
import json
import secrets

import numpy as np
import polars as pl
import pytest

from app.services.classifiers import inference
from tests.samples import ratings

QUICK = {"folds": 2}
one_stack = pytest.mark.parametrize("stack", ["embedded"], indirect=True, scope="session")

pytestmark = pytest.mark.repeats("postgres")


def trained(api, dataset, **settings):
    path = f"/classifiers/m{secrets.token_hex(4)}"
    api.call("PUT", path, {"dataset": dataset} | QUICK | settings)
    api.result(api.call("POST", f"{path}/trainings"))
    return path


def classes(api, classifier, rows):
    return [each["class"] for each in api.call("POST", f"{classifier}/predictions", {"rows": rows})["predictions"]]


@pytest.fixture(scope="module")
def dataset(service):
    """Two stars or five. `mood` gives the rating away, but is known only afterwards."""
    liked = pl.col("rating") > 3
    rows = ratings().with_columns(
        rating=2 + 3 * liked, mood=pl.when(liked).then(pl.lit("glad")).otherwise(pl.lit("sad"))
    )
    items = pl.DataFrame({"item": [f"i{n}" for n in range(31)], "shelf": [f"s{n % 3}" for n in range(31)]})
    users = pl.DataFrame({"user": [f"u{n}" for n in range(60)], "shelf": [f"s{n % 3}" for n in range(60)]})
    return service.api.dataset("ratings", rows, items=items, users=users)


@pytest.fixture(scope="module")
def classifier(service, dataset):
    return trained(service.api, dataset)


def test_by_default_it_learns_ratings_from_what_is_known_beforehand(api, classifier):
    found = api.get(f"{classifier}/report")
    assert (found["target"], found["features"]) == ("rating", ["user.shelf", "item.shelf"])
    assert "known only with the answer: mood." in found["report"]["notes"][-1]
    test = found["report"]["test"]
    assert test["accuracy"] > 0.9 > 0.75 > test["baseline_accuracy"]
    assert {each["user"] for each in test["users"]} <= set(ratings()["user"])
    rows = [{"user": "u3", "item": "i6"}, {"user": "u3", "item": "i7"}, {"user": "nobody", "item": 12}, {}]
    answers = api.call("POST", f"{classifier}/predictions", {"rows": rows})["predictions"]
    assert [answer["class"] for answer in answers[:2]] == ["5", "2"]
    assert all(sum(answer["probabilities"].values()) == pytest.approx(1) for answer in answers)
    assert classes(api, classifier, []) == []


def test_a_column_that_comes_with_the_rating_counts_when_named(api, dataset):
    classifier = trained(api, dataset, features=["Mood"])
    assert classes(api, classifier, [{"mood": "glad"}, {"mood": "sad"}]) == ["5", "2"]
    assert "mood" in api.refused(422, "POST", f"{classifier}/predictions", {"rows": [{"mode": "glad"}]})


def test_top_items_are_unrated_and_follow_new_ratings(api, dataset, classifier):
    top = api.get(f"{classifier}/users/u3/top", n=3)
    best = [each["item"] for each in top["items"]]
    assert not top["fallback"] and all(int(item[1:]) % 3 == 0 for item in best)
    assert not set(best) & set(ratings().filter(user="u3")["item"])
    api.call("POST", f"/datasets/{dataset}/interactions", [{"user": "u3", "item": best[0], "rating": 5}])
    assert [each["item"] for each in api.get(f"{classifier}/users/u3/top", n=2)["items"]] == best[1:]
    assert api.get(f"{classifier}/users/u3/top", **{"class": "2"})["items"][0]["class"] == "2"
    assert api.get(f"{classifier}/users/nobody/top")["fallback"]


@one_stack
def test_a_table_with_no_ids_and_gaps_can_be_classified_or_clustered(api):
    rng = np.random.default_rng(0)
    size = rng.choice([1.0, 6.0], 120) + rng.normal(0, 0.3, 120)
    table = pl.DataFrame(
        {"engine": size, "fuel": rng.choice(["petrol", "diesel", "?"], 120), "smog": np.where(size > 3, "high", "low")}
    )
    dataset = api.dataset("ratings", items=table)
    rows = [{"engine": 1.2, "fuel": "hydrogen"}, {"engine": "5.8", "fuel": None}, {"item": 1}]
    assert classes(api, trained(api, dataset, table="items", target="smog"), rows) == ["low", "high", table["smog"][0]]
    clustered = trained(api, dataset, table="items", target=None, features=["engine"], clusters=2)
    assert len(set(classes(api, clustered, rows[:2]))) == 2
    assert api.get(f"{clustered}/report")["report"]["measured_on"] == "cluster labels"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"target": "colour"}, "mood"),
        ({"features": ["rating"]}, "is the target"),
        ({"table": "users", "target": "shelf"}, "no column"),
    ],
)
def test_unusable_settings_fail_with_the_cause(api, dataset, settings, cause):
    api.call("PUT", "/classifiers/unusable", {"dataset": dataset} | settings)
    assert cause in api.failure(api.call("POST", "/classifiers/unusable/trainings"))
    assert "no model yet" in api.refused(404, "POST", "/classifiers/unusable/predictions", {"rows": []})


def test_a_model_is_refitted_after_an_upgrade_and_after_an_erasure(service, api):
    dataset, row = api.dataset("ratings", ratings()), {"rows": [{"user": "u3", "item": "i6"}]}
    classifier = trained(api, dataset)
    stored = max(service.data_dir.glob("files/classifiers/*/model.npz"), key=lambda path: path.stat().st_mtime)
    arrays = dict(np.load(io.BytesIO(stored.read_bytes())))
    header = json.loads(arrays["header"].tobytes()) | {"version": "scikit-learn 0.1"}
    np.savez(stored, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    answer = api.call("POST", f"{classifier}/predictions", row)
    assert answer["version"] == 2 and answer["predictions"][0]["class"] in ("4", "5")

    user = api.get(f"{classifier}/report")["report"]["test"]["users"][0]["user"]
    before = set(service.data_dir.glob("files/classifiers/*"))
    api.call("DELETE", f"/datasets/{dataset}/users/{user}")
    assert before - set(service.data_dir.glob("files/classifiers/*")) - {stored.parent}
    assert api.call("POST", f"{classifier}/predictions", row)["version"] == 3
    assert user not in {each["user"] for each in api.get(f"{classifier}/report")["report"]["test"]["users"]}


@one_stack
def test_openapi_describes_the_report(api):
    schemas = api.http.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["TrainingReport"]["properties"]["report"]["$ref"]
    assert schemas["UserAccuracy"]["properties"]["user"]["type"] == "string"


def test_a_reader_gets_a_short_top_and_no_word_of_suppression(api):
    dataset = api.dataset("ratings", ratings(items=90))  # with no attributes at all
    classifier = trained(api, dataset)
    reader, top = api.with_key(classifiers=[classifier.rpartition("/")[2]]), f"{classifier}/users/u3/top"
    everything = api.get(top, n=1000)["items"]
    assert len(everything) == 90 - ratings(items=90).filter(user="u3").height
    assert reader.get(top, n=1000)["items"] == everything[:20]
    api.call("POST", f"/datasets/{dataset}/suppressions", {"users": ["u3"]})
    assert reader.get(top) == reader.get(f"{classifier}/users/nobody/top")
    api.refused(404, "GET", top)


@one_stack
def test_a_column_goes_by_its_heading_in_the_file(api):
    """A price in words is no number, but it is still the column `price`."""
    liked = pl.col("rating") > 3
    place, price = (liked.replace_strict([True, False], each) for each in (["terrace", "cellar"], ["high", "low"]))
    dataset = api.dataset("ratings")
    api.result(api.upload(dataset, ratings().with_columns(place=place, price=price), columns="title=place"))
    classifier = trained(api, dataset, target="price", features=["place"])
    assert api.get(f"{classifier}/report")["headings"] == {"title": "place"}
    for name in ("place", "title"):
        assert classes(api, classifier, [{name: "terrace"}, {name: "cellar"}]) == ["high", "low"]
    assert not api.get(classifier)["outdated"]
    assert api.call("PUT", classifier, {"dataset": dataset, "target": "place"})["outdated"]


@one_stack
def test_a_few_rows_of_a_large_table_are_read_by_themselves(service, classifier, monkeypatch):
    backend, rows = service.backend(), [{"user": "u3", "item": "i30"}, {"user": "u4", "item": "i30"}, {"user": "x"}]
    whole = inference.classify(backend, classifier.split("/")[-1], rows)
    monkeypatch.setattr(inference, "LARGE_TABLE", 0)
    monkeypatch.delattr(inference, "_read_attributes")
    assert inference.classify(backend, classifier.split("/")[-1], rows) == whole
