"""Record what a release stores, with that release's own command: `python -m tests.upgrade.record SCHEMA FLYERKIT`.

It writes an archive for each stack, holding the data folder, a backup, and the answers that the release gave.
PostgreSQL and Redis are named as for the tests, and `pg_dump` must be on the path.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import polars as pl

from tests.harness import STACKS, Service, environment, stack_settings
from tests.printed import picture, zipped
from tests.samples import ratings, shop
from tests.upgrade.answers import answers

NOVEMBER = {"headline": "November", "page_size": "A5", "price_prefix": "£"}


def fill(api):
    """Returns what a later release cannot read back: the keys, and the import to undo."""
    undoable = _fill_shop(api)
    _fill_panel(api)
    _fill_newsletter(api)
    scopes = {"default": {}, "campaign": {"campaigns": ["weekly"]}, "classifier": {"classifiers": ["stars"]}}
    scopes |= {"revoked": {}, "outlived": {"campaigns": ["deleted"]}}
    api.campaign("shop", "deleted")
    keys = {name: api.call("POST", "/keys", {"name": name} | scope) for name, scope in scopes.items()}
    api.call("DELETE", f"/keys/{keys['revoked']['id']}")
    api.call("DELETE", "/campaigns/deleted")
    return {"keys": {name: key["key"] for name, key in keys.items()}, "undoable": undoable}


def _load(api, name, kind, **tables):
    api.call("PUT", f"/datasets/{name}", {"kind": kind})
    for table, rows in tables.items():
        api.result(api.upload(name, rows, table=table))


def _fill_shop(api):
    items = shop(60)["items"].head(60).with_columns(price=pl.when(pl.int_range(pl.len()) % 2 == 0).then("price"))
    lines = shop(60)["interactions"].filter(pl.col("item").is_in(items["item"].implode()))
    users = shop(60)["users"].with_columns(name=pl.format("Customer {}", "user"), street=pl.format("{} Road", "user"))
    _load(api, "shop", "purchases", interactions=lines.head(20), items=items, users=users)
    api.result(api.upload("shop", lines.head(-30), mode="replace"))
    before = api.table("/datasets/shop/interactions.parquet").height
    undoable = {"import": api.result(api.upload("shop", lines.tail(30)))["import"], "rows_without": before + 1}
    posted = [{"user": "C000001", "item": "10001", "quantity": 2}]
    api.call("POST", "/datasets/shop/interactions", posted, headers={"Idempotency-Key": "till-1"})
    pictures = {f"{item}.jpg": picture((4 * n, 90, 200)) for n, item in enumerate(items["item"].head(4))}
    api.call("POST", "/datasets/shop/pictures", files={"file": ("pictures.zip", zipped(pictures))})
    rules = {"pinned": ["10001", "10002"], "customers": {"exclude": ["C000009"]}}
    weekly = api.built("shop", name="weekly", flyer_size=6, rules=rules, print=NOVEMBER, holdout={"no_flyer": 0.2})
    api.table(f"{weekly}/mailing-list.csv")
    api.build(weekly)
    offered = api.table(f"{weekly}/flyers.csv")["item"]
    api.call("POST", f"{weekly}/editions/2/swaps", {"item": next(i for i in offered if i not in rules["pinned"])})
    api.call("PUT", f"{weekly}/editions/2/price-confirmation")
    api.call("PUT", f"{weekly}/editions/2/lock")
    api.call("POST", "/datasets/shop/suppressions", {"users": ["C000002", "C000003", "future"]})
    api.call("DELETE", "/datasets/shop/users/C000003")
    return undoable


def _fill_panel(api):
    _load(api, "panel", "ratings", interactions=ratings())
    for method in ("best-response", "best-rating", "predict-and-cluster"):
        api.built("panel", name=method, method=method)
    api.call("PUT", "/classifiers/stars", {"dataset": "panel", "folds": 2})
    api.result(api.call("POST", "/classifiers/stars/trainings"))


def _fill_newsletter(api):
    """Ids that are spelt in several ways."""
    spelt = pl.when(pl.col("user") == "u11").then(pl.lit("u1@example.com")).otherwise(pl.format("U{}@Example.com", "n"))
    rows = ratings(12).with_columns(n=pl.col("user").str.slice(1)).with_columns(user=spelt).drop("n")
    users = (
        rows.select("user")
        .unique(maintain_order=True)
        .with_columns(street=pl.format("{} Road", pl.int_range(pl.len())))
    )
    _load(api, "newsletter", "ratings", interactions=rows, users=users)
    api.built("newsletter", name="newsletter", method="best-rating")
    listed = ["u2@example.com", " U3@Example.com", "U4@Example.com"]
    api.call("POST", "/datasets/newsletter/suppressions", {"users": listed})
    api.call("DELETE", "/datasets/newsletter/users/U4@Example.com")


def record(stack, program, archive):
    with tempfile.TemporaryDirectory() as name, stack_settings(stack) as settings:
        folder = Path(name)
        with Service(folder, program=program, **settings) as service:
            recorded = fill(service.api) | {"answers": answers(service.api)}
            subprocess.run([program, "backup", folder / "backup"], env=environment(**service.settings), check=True)
        (folder / "recorded.json").write_text(json.dumps(recorded))
        if settings:
            options = ["--no-owner", "--no-privileges", "--rows-per-insert=500", "--file", folder / "database.sql"]
            subprocess.run(["pg_dump", *options, settings["database_url"]], check=True)
        service.log.unlink()
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(folder, ".")


if __name__ == "__main__":
    for stack in STACKS:
        record(stack, sys.argv[2], Path(__file__).with_name("releases") / f"{sys.argv[1]}-{stack}.tar.xz")
