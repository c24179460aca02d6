"""What each release stored opens whole: in place on either stack, and from a backup. record.py made the archives."""

import json
import re
import subprocess
import tarfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from app.services.admin.retention import prune
from tests.harness import COMMAND, STACKS, Api, Service, environment, eventually, stack_settings
from tests.samples import ratings
from tests.upgrade.answers import answers, edition

RELEASES = Path(__file__).with_name("releases")
ADDED = re.compile(r"printed|starts|ends|dates|@logo|(was_price|saving|saving_percent|heading|@image)_\d+")
SCHEMAS = sorted({path.name.partition("-")[0] for path in RELEASES.iterdir()})
WAYS = [(schema, stack, "in place", stack) for schema in SCHEMAS for stack in STACKS]
WAYS += [(schema, source, "backup", target) for schema in SCHEMAS for source, target in (STACKS, STACKS[::-1])]

# A restore runs the same migrations, and the oldest schema goes through them all.
pytestmark = pytest.mark.repeats("postgres backup", "0003 embedded", "0004")


def load_dump(url, path):
    statements = [line for line in path.read_text().splitlines() if not line.startswith("\\")]  # psql's own commands
    with psycopg.connect(url) as connection:
        connection.execute("\n".join(statements))


def alike(value):
    """Equal but for the last digits of numbers, which depend on the processor."""
    if isinstance(value, dict):
        return {name: alike(each) for name, each in value.items()}
    if isinstance(value, list):
        return [alike(each) for each in value]
    return pytest.approx(value, rel=1e-4) if isinstance(value, float) else value


def as_then(now, then):
    """Without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {
            name: as_then(each, then.get(name))
            for name, each in now.items()
            if name in then or not ADDED.fullmatch(name)
        }
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then, strict=True))
    return now


def in_any_layout(answer):
    """Of a page's text, what every release prints: the headline's first word, the prices and the version."""
    if not isinstance(answer, dict) or "pages" not in answer:
        return answer
    return answer | {"pages": [sorted(re.findall(r"^\w+|£?\d+\.\d+|V\d+", text)) for text in answer["pages"]]}


@pytest.fixture(scope="module", params=WAYS, ids=" ".join)
def upgraded(request, tmp_path_factory):
    schema, source, way, target = request.param
    folder = tmp_path_factory.mktemp("upgrade")
    with tarfile.open(RELEASES / f"{schema}-{source}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    with ExitStack() as stack:
        settings = stack.enter_context(stack_settings(target)) | {"worker_processes": 1}
        if way == "backup":
            settings["data_dir"] = folder / "restored"
            subprocess.run([COMMAND, "restore", folder / "backup"], env=environment(**settings), check=True)
        elif source == "postgres":
            load_dump(settings["database_url"], folder / "database.sql")
        service = stack.enter_context(Service(folder, **settings))
        prune(service.backend())
        recorded = json.loads((folder / "recorded.json").read_text())
        for line in recorded["answers"]["shop"]["interactions"]:
            line["price"] = line["price"] and float(line["price"])  # it was text before schema 0004
        yield SimpleNamespace(api=service.api, now=answers(service.api), schema=schema, **recorded)


def test_every_answer_is_the_same(upgraded):
    for name in upgraded.answers.keys() - {"newsletter"}:
        now, then = (in_any_layout(each[name]) for each in (upgraded.now, upgraded.answers))
        assert as_then(now, then) == alike(then), name


def test_spellings_of_one_id_become_one_customer_and_no_suppression_is_lost(upgraded):
    api, then, now = upgraded.api, upgraded.answers["newsletter"], upgraded.now["newsletter"]
    asked_not_to = {"U2@Example.com", "U3@Example.com"}
    assert now["mailed"] == [row for row in then["mailed"] if row[0] not in asked_not_to]
    assert sum(flyer["print_run"] for flyer in api.get("/campaigns/newsletter/flyers")["items"]) == len(now["mailed"])
    pairs_then = {(user.lower(), item) for user, item, *_ in then["rows"] if user not in asked_not_to}
    assert sorted((user.lower(), item) for user, item, *_ in now["rows"]) == sorted(pairs_then)

    rebuilt = api.table(f"{api.built('newsletter')}/mailing-list.csv")
    assert rebuilt.height == len(now["mailed"]) - (upgraded.schema == "0001") and rebuilt["street"].str.contains(
        r"^\d+ Road(\|11 Road)?$"
    ).all(ignore_nulls=False)
    api.refused(404, "GET", "/campaigns/newsletter/users/U4@Example.com/flyer")
    api.result(api.upload("newsletter", "user,item,rating\nU4@Example.com,i1,5\n"))
    api.refused(404, "GET", "/campaigns/newsletter/users/u4@example.com/flyer")
    api.call("DELETE", "/datasets/newsletter/users/U1@EXAMPLE.COM")
    assert not [user for user in api.table("/campaigns/newsletter/mailing-list.csv")["user"] if "1@" in user]


def test_keys_keep_their_campaigns(upgraded):
    def status(key, path):
        return Api(upgraded.api.url, upgraded.keys[key]).send("GET", path).status_code

    flyers, top = "/campaigns/weekly/flyers", "/classifiers/stars/users/u1/top"
    assert [status(key, flyers) for key in ("default", "campaign", "classifier", "revoked")] == [200, 200, 403, 401]
    assert [status(key, top) for key in ("default", "campaign", "classifier")] == [403, 403, 200]
    upgraded.api.campaign("shop", "deleted")
    assert status("outlived", "/campaigns/deleted/flyers") == 403


def test_work_goes_on_and_the_locked_edition_stays_as_it_was(upgraded):
    api, weekly, locked = upgraded.api, "/campaigns/weekly", upgraded.now["weekly 2"]
    posted, key = [{"user": "C000001", "item": "10001", "quantity": 2}], {"Idempotency-Key": "till-1"}
    assert api.call("POST", "/datasets/shop/interactions", posted, headers=key)["repeated"]
    rows = api.get("/datasets/shop")["interactions"]
    api.call("DELETE", f"/datasets/shop/imports/{upgraded.undoable['import']}")
    assert api.get("/datasets/shop")["interactions"] == rows - 30

    api.call("DELETE", "/datasets/shop/pictures")
    api.result(api.upload("shop", "user,street\nC000003,Elsewhere\n", table="users", mode="replace"))
    api.campaign("shop", "weekly", flyer_size=6, print={"headline": "January"})
    assert api.build(weekly)["edition"] == 3
    assert "C000003" not in api.table(f"{weekly}/mailing-list.csv", edition=3)["user"]
    assert not set(locked["state"]["sold_out"]) & set(api.table(f"{weekly}/flyers.csv", edition=3)["item"])
    assert json.loads(json.dumps(edition(api, weekly, 2))) == locked

    api.result(api.upload("panel", ratings(70)))
    api.call("DELETE", "/datasets/panel/users/u1")
    assert eventually(lambda: api.send("GET", "/classifiers/stars/users/u3/top").json().get("version", 0) > 1)
