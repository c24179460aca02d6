"""What changes while a job runs. The job's own progress reports decide the moments."""

import json

import polars as pl
import pytest

from app.engine.plan import UNKNOWN
from app.services.classifiers import classifiers
from app.services.common.paging import Paging
from app.services.editions import editions, flyers, swaps
from app.services.editions.files import EditionFiles
from app.services.editions.requests import queue_edition
from app.services.jobs import jobs
from app.services.jobs.runner import run_job
from app.services.printing.exports import open_export
from app.services.privacy import erasure, suppression
from app.storage.tables import ClassifierRow, EditionRow
from tests.direct import build, finish, open_shop, put_campaign
from tests.rig import rows

pytestmark = pytest.mark.repeats("embedded")


def run_with(backend, job, *changes):
    """Runs the job, with one change at each report of progress after the dataset is read."""
    waiting = list(changes)
    run_job(backend, job.id, lambda share, _: share > 0 and waiting and waiting.pop(0)())
    ended = jobs.get_job(backend, job.id)
    assert (ended.state, ended.attempts, waiting) == ("succeeded", 1, [])


def table(backend, name):
    return pl.read_csv(b"".join(open_export(backend, "spring", name).chunks))


@pytest.mark.parametrize("method", ["best-response", "best-rating"])
def test_an_edition_finishes_without_those_erased_meanwhile(backend, method):
    open_shop(backend)
    put_campaign(backend, method=method, rules={"customers": {"exclude": ["u1"]}})
    suppression.suppress(backend, "shop", ["u9"])
    changes = [lambda user=user: erasure.erase_customer(backend, "shop", user) for user in ("u0", "u1")]
    changes += [
        lambda: [suppression.suppress(backend, "shop", ["u5"]), suppression.lift_suppression(backend, "shop", "u9")]
    ]
    run_with(backend, queue_edition(backend, "spring"), *changes)
    mailed = table(backend, "mailing-list.csv")["user"]
    edition = editions.get_edition(backend, "spring", 1)
    assert not {"u0", "u1", "u5"} & set(mailed) and edition.settings.rules.customers.exclude == []
    assert sum(profile.print_run for profile in edition.profiles) == len(mailed) == 56
    ((stored,),) = rows(backend, EditionRow)
    model, users = EditionFiles(backend.files, stored).model, pl.Series([UNKNOWN, 0, 1, 2]).to_numpy()
    stranger, first, second, kept = model.predict(users, 0 * users)
    assert stranger == first == second != kept


def test_a_training_finishes_and_its_model_is_refitted_without_them(backend):
    open_shop(backend)
    classifiers.put_classifier(backend, "stars", classifiers.ClassifierSettings(dataset="shop", folds=2))
    job = classifiers.queue_training(backend, "stars")
    run_with(backend, job, lambda: erasure.erase_customer(backend, "shop", "u0"))
    ((model, report),) = rows(backend, ClassifierRow.model_uid, ClassifierRow.report)
    assert model is None and len(report["test"]["users"]) == len(
        classifiers.get_report(backend, "stars").report.test.users
    )
    (refit,) = jobs.list_jobs(backend, Paging(), state="queued").items
    assert finish(backend, refit)["version"] == 2


def test_an_item_that_sells_out_meanwhile_is_not_on_the_new_edition(backend):
    open_shop(backend)
    build(backend)
    item = table(backend, "flyers.csv")["item"][0]
    run_with(
        backend,
        queue_edition(backend, "spring"),
        lambda: swaps.swap_out(backend, "spring", 1, swaps.SwapRequest(item=item)),
    )
    live = json.loads(flyers.list_flyers(backend, "spring", None, Paging()))
    assert live["edition"] == 2 and item not in table(backend, "flyers.csv")["item"]
