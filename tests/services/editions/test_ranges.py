"""Large editions, which are built by ranges of customers."""

import io

import polars as pl
import pytest

from app import failpoints
from app.engine.methods.best_response import sampled
from app.services.datasets import tallies
from app.services.datasets.datasets import DatasetSettings, put_dataset
from app.services.editions.requests import EditionRequest, queue_edition
from app.services.jobs import queue
from app.services.jobs.context import Interrupted
from app.services.jobs.runner import run_job
from app.services.printing.exports import open_export
from app.services.privacy.suppression import suppress
from tests.direct import build, finish, put_campaign, upload
from tests.harness import eventually
from tests.rig import Rig, kill
from tests.samples import shop, where

SETTINGS = {"groups": 5, "rules": {"min_run": 40}}


def test_two_workers_give_the_same_edition_as_one_though_one_is_killed(tmp_path):
    with Rig(tmp_path, customers_a_part=70, lease_seconds=3) as rig:
        campaign = rig.api.campaign(rig.api.dataset("purchases", shop()["interactions"]), **SETTINGS)
        with rig.gate("part-claimed") as arrival:
            job = rig.api.call("POST", f"{campaign}/editions")
            workers = {arrival(), arrival()}
            assert len(workers) == 2
            kill(workers.pop())
        rig.api.result(job)
        shared = rig.api.table(f"{campaign}/mailing-list.csv")
        eventually(lambda: not list(tmp_path.glob("data/files/parts/*")))
    with Rig(tmp_path, customers_a_part=70, worker_processes=1) as rig:
        alone = rig.api.built(rig.api.get(campaign)["dataset"], **SETTINGS)
        assert rig.api.table(f"{alone}/mailing-list.csv").equals(shared)


@pytest.fixture
def large(new_backend, monkeypatch):
    """A shop of 600 customers, of whom a sample holds 250."""
    monkeypatch.setattr(sampled, "SAMPLE_USERS", 250)
    backend = new_backend("embedded", customers_a_part=100)
    put_dataset(backend, "shop", DatasetSettings(kind="purchases"))
    finish(backend, upload(backend, shop(600)["interactions"]))
    finish(backend, upload(backend, pl.DataFrame({"user": ["C000001", "no lines"], "club": ["no", "yes"]}), "users"))
    return backend


def table(backend, name):
    return pl.read_csv(io.BytesIO(b"".join(open_export(backend, "spring", name).chunks)), infer_schema=False)


def test_ranges_mail_the_same_people_at_the_same_prices_and_keep_the_rules(large, monkeypatch):
    suppress(large, "shop", ["C000002"])
    rules = {"min_run": 70, "customers": where("orders", at_least=2) | {"exclude": ["C000003"]}}
    put_campaign(large, method="best-response", groups=5, flyer_size=8, rules=rules, holdout={"no_flyer": 0.1})
    by_ranges, mailed, flyers = build(large), table(large, "mailing-list.csv"), table(large, "flyers.csv")
    monkeypatch.setattr(large.settings, "customers_a_part", 1000)
    whole = build(large)
    assert mailed["user"].equals(table(large, "mailing-list.csv")["user"])
    assert not {"C000002", "C000003"} & set(mailed["user"])
    assert mailed["group"].value_counts()["count"].min() >= 70
    for name in ("data_until", "non_merchandise"):
        assert by_ranges[name] == whole[name]
    assert by_ranges["expected_hits"] == pytest.approx(whole["expected_hits"], rel=0.3)
    both = flyers.join(table(large, "flyers.csv"), on="item")
    assert both.height and both["price"].equals(both["price_right"])


def test_the_edition_does_not_depend_on_where_the_ranges_end(large, monkeypatch):
    lists = []
    for slice_lines in (2000, 5000):
        monkeypatch.setattr(tallies, "SLICE_LINES", slice_lines)
        put_campaign(large, method="best-response")
        build(large)
        lists.append(table(large, "mailing-list.csv"))
    assert lists[0].equals(lists[1]) and "no lines" in lists[0]["user"]


def test_another_attempt_reuses_the_finished_ranges(large, monkeypatch):
    put_campaign(large, method="best-response")
    claimed = []
    monkeypatch.setitem(failpoints.actions, "part-claimed", lambda: claimed.append(1))
    build(large)
    parts, claimed[:] = len(claimed), []

    def die_before_the_last_range():
        claimed.append(1)
        if len(claimed) == parts:
            raise Interrupted

    monkeypatch.setitem(failpoints.actions, "part-claimed", die_before_the_last_range)
    run_job(large, (job := queue_edition(large, "spring")).id)
    with large.db.write() as session:
        queue.update_where(session, queue.REQUEUED, queue.IS_RUNNING)
    finish(large, job)
    assert parts > 6 and len(claimed) == parts + 1


def test_ranges_keep_the_rules_on_people_and_a_revision_keeps_their_groups(large):
    items, number = shop(600)["items"], pl.int_range(pl.len())
    users = shop(600)["users"].with_columns(street=pl.format("{} Mill Lane", number % 500), dry=number % 9 == 0)
    for name, rows in (("items", items), ("users", users)):
        finish(large, upload(large, rows, name))
    never = {"customers": where("dry", one_of=["true"])["where"], "items": where("brand", one_of=["Finest"])["where"]}
    rules = {"never": [never], "reach": [{"item": "10001", "at_least": 200}], "household": ["street"], "min_run": 30}
    put_campaign(large, method="best-response", groups=6, flyer_size=8, rules=rules)
    build(large)
    mailed = table(large, "mailing-list.csv")
    got = mailed.join(table(large, "flyers.csv"), on="group")
    dry = got["street"].is_in(users.filter("dry")["street"].implode())
    assert mailed["street"].drop_nulls().is_unique().all() and mailed["street"].count() == 500
    assert "Finest" in got["brand"] and "Finest" not in got.filter(dry)["brand"]
    assert got.filter(item="10001").height >= 200 and mailed["group"].value_counts()["count"].min() >= 30
    finish(large, queue_edition(large, "spring", EditionRequest(revise=1)))
    assert table(large, "mailing-list.csv").equals(mailed)
