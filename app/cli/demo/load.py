"""Fill a running service with the generated shop, until every page of the console has something to show.

Each step is skipped if its outcome is there, so a second start carries on where the first one stopped.
"""

import io
import math
from collections.abc import Mapping
from datetime import timedelta
from urllib.parse import urlencode

import numpy as np
import polars as pl

from app.cli.demo.drawings import draw_pictures
from app.cli.demo.generated_shop import (
    LAST_DAY,
    RESPONSE_DAYS,
    generate_offers,
    generate_panel,
    generate_response,
    generate_shop,
)
from app.engine.types import Kind
from app.errors import FlyerkitError
from app.formats.read.options import ReadOptions, TableName
from app.services.campaigns import campaigns
from app.services.campaigns.settings import CampaignSettings
from app.services.classifiers import classifiers
from app.services.common.paging import Paging
from app.services.datasets import datasets, imports, pictures
from app.services.editions import editions, flyers
from app.services.editions.requests import queue_edition
from app.services.evaluation import requests
from app.services.jobs import jobs
from app.services.printing import previews
from app.storage.backend import Backend

SHOP, PANEL, CAMPAIGN, CLASSIFIER = "generated-shop", "generated-ratings", "weekly", "next-rating"
SETTINGS = {
    "dataset": SHOP,
    "groups": 8,
    "rules": {
        "limits": [{"attribute": "category", "most": 4}],
        "offers_only": True,
        "max_pieces": 2000,
        "min_run": 100,
    },
    "holdout": {"no_flyer": 0.25, "single_flyer": 0.1},
    "timing": {"lead_days": 0, "length_days": RESPONSE_DAYS},
    "costs": {"per_piece": 0.45, "per_version": 40, "margin": 0.3},
}
BACKTEST = requests.BacktestSettings(groups=[1, 2, 4, 8, 12, 20])
EVALUATION = requests.EvaluationSettings(groups=[2, 5, 10, 20], folds=3)
LEARNING = classifiers.ClassifierSettings(dataset=PANEL, features=["aisle", "category"], folds=3)
BEFORE_MAILING = pl.col("timestamp") <= LAST_DAY - timedelta(days=RESPONSE_DAYS)
EVERYONE = Paging(limit=10_000)


def load_demo(backend: Backend, address: str) -> None:
    print("Loading a generated shop and building its flyers. A first start also compiles the engine.", flush=True)
    shop = generate_shop()
    try:
        _build_first_edition(backend, shop)
        _announce(backend, address, "The flyers are ready. The rest fills in while you look around.")
        _run_backtest(backend)
        for job in [*_queue_second_edition(backend, shop), *_queue_studies(backend)]:
            _finish(backend, job)
    except FlyerkitError as error:
        _announce(backend, address, f"The demo is incomplete: {error}")
    else:
        _announce(backend, address, "Everything is filled in.")


def _announce(backend: Backend, address: str, news: str) -> None:
    key = backend.settings.admin_key.get_secret_value() if backend.settings.admin_key else ""
    print(
        f"\n{news}",
        f"  Address   {address}",
        f"  Key       {key}",
        f"  Sign in   {address}/console/sign-in#{urlencode({'key': key})}",
        f"  API docs  {address}/docs",
        f"\n  curl -H 'Authorization: Bearer {key}' {address}/v1/campaigns/{CAMPAIGN}/flyers\n\nCtrl-C stops it.",
        sep="\n",
        flush=True,
    )


def _finish(backend: Backend, job: jobs.Job) -> None:
    job = jobs.wait_for(backend, jobs.submit(backend, job), math.inf)
    if job.state != "succeeded":
        raise FlyerkitError(f"its {job.kind} job ended as {job.state}. {job.error or ''}")


def _load(backend: Backend, name: str, kind: Kind, tables: Mapping[TableName, pl.DataFrame]) -> None:
    datasets.put_dataset(backend, name, datasets.DatasetSettings(kind=kind, currency="GBP"))
    for table, rows in tables.items():
        imports.queue_import(backend, name, io.BytesIO(rows.write_csv().encode()), ReadOptions(table=table), "replace")


def _build_first_edition(backend: Backend, shop: dict[TableName, pl.DataFrame]) -> None:
    if CAMPAIGN not in campaigns.campaign_names(backend):
        items = shop["items"].with_columns(image=pl.col("title").str.split(",").list.first() + ".jpg")
        known: dict[TableName, pl.DataFrame] = {
            "interactions": shop["interactions"].filter(BEFORE_MAILING),
            "items": items,
        }
        _load(backend, SHOP, "purchases", {**shop, **known, "offers": generate_offers(items)})
        pictures.upload_pictures(backend, SHOP, draw_pictures(items))
        campaigns.put_campaign(backend, CAMPAIGN, CampaignSettings.model_validate(SETTINGS))
    if not campaigns.get_campaign(backend, CAMPAIGN).live_edition:
        job = jobs.last_job(backend, SHOP, "edition", CAMPAIGN)
        _finish(backend, job if job and not job.finished_at else queue_edition(backend, CAMPAIGN))


def _run_backtest(backend: Backend) -> None:
    """Before the planted effect is imported, which would flatter it."""
    if not requests.latest(backend, SHOP, "backtest", CAMPAIGN).result:
        _finish(backend, requests.queue_backtest(backend, CAMPAIGN, BACKTEST))


def _queue_second_edition(backend: Backend, shop: dict[TableName, pl.DataFrame]) -> list[jobs.Job]:
    """Import the four weeks after the first mailing, with its planted effect, and plan on them."""
    if editions.list_editions(backend, CAMPAIGN, EVERYONE).total > 1:
        return []
    rng, responses = np.random.default_rng(0), []
    for flyer in previews.list_previews(backend, CAMPAIGN, None, EVERYONE).items:
        members = flyers.list_members(backend, CAMPAIGN, None, flyer.profile.group, EVERYONE).items
        responses.append(generate_response(rng, members, {entry.item: entry.score for entry in flyer.items}))
    offers = generate_offers(shop["items"]).filter(pl.col("ends") < LAST_DAY).select("item", "price")
    extra = pl.concat(responses).join(offers, on="item", maintain_order="left")
    later = pl.concat([shop["interactions"].filter(~BEFORE_MAILING), extra], how="vertical_relaxed")
    imports.queue_import(backend, SHOP, io.BytesIO(later.write_csv().encode()), ReadOptions(), "append")
    return [queue_edition(backend, CAMPAIGN)]


def _queue_studies(backend: Backend) -> list[jobs.Job]:
    if CLASSIFIER in classifiers.classifier_names(backend):
        return []
    _load(backend, PANEL, "ratings", generate_panel())
    classifiers.put_classifier(backend, CLASSIFIER, LEARNING)
    return [requests.queue_evaluation(backend, PANEL, EVALUATION), classifiers.queue_training(backend, CLASSIFIER)]
