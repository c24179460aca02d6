"""Fill stores without a service, running each job in the test's own process."""

import io

from app.formats.read.options import ReadOptions
from app.services.campaigns import campaigns
from app.services.campaigns.settings import CampaignSettings
from app.services.classifiers.classifiers import ClassifierSettings, put_classifier, queue_training
from app.services.datasets.datasets import DatasetSettings, put_dataset
from app.services.datasets.imports import queue_import
from app.services.editions.requests import queue_edition
from app.services.jobs import jobs
from app.services.jobs.runner import run_job
from tests.rig import shelves
from tests.samples import ratings


def finish(backend, job):
    run_job(backend, job.id)
    job = jobs.get_job(backend, job.id)
    assert job.state == "succeeded", job.error
    return job.result


def upload(backend, frame, table="interactions", mode="append"):
    return queue_import(backend, "shop", io.BytesIO(frame.write_csv().encode()), ReadOptions(table=table), mode)


def put_campaign(backend, **settings):
    usual = {"dataset": "shop", "groups": 3, "flyer_size": 4, "method": "best-rating"}
    return campaigns.put_campaign(backend, "spring", CampaignSettings(**usual | settings))


def open_shop(backend):
    """The dataset `shop` and its campaign `spring`."""
    put_dataset(backend, "shop", DatasetSettings(kind="ratings"))
    finish(backend, upload(backend, ratings()))
    put_campaign(backend)


def build(backend):
    return finish(backend, queue_edition(backend, "spring"))


def stock(backend):
    """The shop with a live edition, and the trained classifier `shelf`."""
    open_shop(backend)
    finish(backend, upload(backend, shelves(), "items"))
    build(backend)
    put_classifier(backend, "shelf", ClassifierSettings(dataset="shop", table="items", target="shelf", folds=2))
    finish(backend, queue_training(backend, "shelf"))


def ask(query, backend, questions):
    with backend.db.read() as session:
        return query(backend, session, questions)
