"""Schedules, the queue and pruning. The test plays worker and scheduler itself, so it decides the order of events."""

import io
import os
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import redis
from sqlalchemy import update

from app import failpoints
from app.errors import Conflict
from app.services.admin.retention import prune
from app.services.campaigns import campaigns
from app.services.classifiers.classifiers import ClassifierSettings, put_classifier
from app.services.common.paging import Paging
from app.services.editions import editions
from app.services.editions.flyers import list_flyers
from app.services.editions.requests import queue_edition
from app.services.jobs import jobs, queue
from app.services.jobs.runner import run_job
from app.services.jobs.scheduler import tick
from app.services.jobs.schedules import Schedule, fire_due
from app.services.printing.exports import open_export
from app.services.serving.lookups import Lookup, user_flyers
from app.settings import Settings
from app.storage import tables
from app.storage.broker import Broker
from app.storage.tables import EditionRow, FlyerRow, JobRow
from tests.direct import ask, build, finish, open_shop, put_campaign, upload
from tests.rig import rows
from tests.samples import ratings

DAY = 86_400
DAILY = {"cron": "0 6 * * *"}
LONDON = ZoneInfo("Europe/London")


@pytest.fixture
def shop(backend):
    open_shop(backend)
    return backend


def listed(backend, **wanted):
    return jobs.list_jobs(backend, Paging(), **wanted).items


def due_at(backend):
    return campaigns.get_campaign(backend, "spring").next_run_at.timestamp()


def claim(backend, job):
    with backend.db.write() as session:
        return queue.claim(session, job.id, DAY)


@pytest.mark.parametrize("eve", [datetime(2026, 3, 28, tzinfo=LONDON), datetime(2026, 10, 24, tzinfo=LONDON)])
def test_a_daily_time_in_the_skipped_or_repeated_hour_is_due_once_a_day(eve):
    schedule = Schedule(cron="30 1 * * *", time_zone="Europe/London")
    moments = [eve.timestamp() + minutes * 60 for minutes in range(0, 48 * 60, 10)]
    due = [schedule.next_after(moment) for moment in moments]
    assert all(each > moment for each, moment in zip(due, moments, strict=True))
    days = [datetime.fromtimestamp(each, LONDON).date() for each in sorted(set(due))]
    assert days == [eve.date() + timedelta(days=n) for n in range(3)]


def test_schedulers_that_race_fire_once(shop, monkeypatch):
    put_campaign(shop, schedule=DAILY)
    now, together, first_is_running = due_at(shop), threading.Barrier(2), threading.Event()

    def let_one_go_first():
        if together.wait(60):
            first_is_running.wait(60)

    def schedule():
        fire_due(shop, now)
        if not first_is_running.is_set():
            claim(shop, listed(shop, kind="edition")[0])  # or a second job would join it, and not be seen
            first_is_running.set()

    monkeypatch.setitem(failpoints.actions, "schedule-due", let_one_go_first)
    with ThreadPoolExecutor(2) as pool:
        for each in [pool.submit(schedule) for _ in range(2)]:
            each.result()
    assert [job.state for job in listed(shop, kind="edition")] == ["running"]


def test_downtime_gives_one_run_and_no_change_gives_none(shop):
    def runs_after(days):
        now = due_at(shop) + days * DAY
        fire_due(shop, now)
        assert now < due_at(shop) <= now + DAY
        return len([finish(shop, job) for job in reversed(listed(shop, state="queued"))])

    put_campaign(shop, schedule=DAILY)
    fire_due(shop, due_at(shop) - 1)
    assert not listed(shop, state="queued")
    assert [runs_after(30), runs_after(0)] == [1, 0]
    finish(shop, upload(shop, ratings(seed=1)))
    assert [runs_after(0), runs_after(0)] == [1, 0]
    put_campaign(shop, schedule=DAILY, groups=2)
    assert [runs_after(0), runs_after(0)] == [1, 0]
    upload(shop, ratings(seed=2))  # still queued at the due time, so the edition follows it
    assert [runs_after(0), runs_after(0)] == [2, 0]
    assert put_campaign(shop).next_run_at is None


def test_a_schedule_waits_to_see_what_a_running_job_builds(shop):
    put_campaign(shop, schedule=DAILY)
    now = due_at(shop)
    run_job(shop, queue_edition(shop, "spring").id, lambda *_: fire_due(shop, now))
    fire_due(shop, now)
    assert len(listed(shop, kind="edition")) == 1 and due_at(shop) > now


def test_a_classifier_has_a_schedule_too(shop):
    due = put_classifier(shop, "taste", ClassifierSettings(dataset="shop", schedule=DAILY)).next_run_at
    fire_due(shop, due.timestamp())
    assert [(job.kind, job.subject) for job in listed(shop, state="queued")] == [("training", "taste")]


def test_requests_join_a_queued_edition_unless_it_would_miss_something(shop):
    first = queue_edition(shop, "spring")
    assert queue_edition(shop, "spring").id == first.id
    claim(shop, first)
    second = queue_edition(shop, "spring")
    upload(shop, ratings(seed=1))
    third = queue_edition(shop, "spring")
    assert len({first.id, second.id, third.id}) == 3
    assert claim(shop, second) is None and claim(shop, third) is None


def test_cancel_and_retry(shop):
    job = queue_edition(shop, "spring")
    with pytest.raises(Conflict, match="this one is queued"):
        jobs.retry_job(shop, job.id)
    run_job(shop, job.id, lambda share, _: share > 0.5 and jobs.cancel_job(shop, job.id))
    assert [each.id for each in listed(shop, state="cancelled", subject="spring")] == [job.id]
    assert campaigns.get_campaign(shop, "spring").live_edition is None
    assert finish(shop, jobs.retry_job(shop, job.id))["edition"] == 1
    with pytest.raises(Conflict, match="already succeeded"):
        jobs.cancel_job(shop, job.id)


def test_a_job_past_its_time_limit_fails_and_shows_nothing(shop):
    shop.settings.job_time_limit_seconds = 1e-9
    job = queue_edition(shop, "spring")
    run_job(shop, job.id, lambda *_: tick(shop))
    assert "time limit" in jobs.get_job(shop, job.id).error
    assert campaigns.get_campaign(shop, "spring").live_edition is None


def test_messages_do_not_pile_up_while_no_worker_takes_them(shop):
    shop.settings.lease_seconds = 1e-9
    queue_edition(shop, "spring")
    for _ in range(5):
        tick(shop)
    assert shop.broker.backlog() == 1


def test_pruning_keeps_the_newest_the_live_the_locked_and_the_exported(shop):
    shop.settings.keep_editions = 2
    for number in range(1, 8):
        build(shop)
        ask(user_flyers, shop, [Lookup("spring", "u1")])
        if number == 1:
            list(open_export(shop, "spring", "mailing-list.csv").chunks)
    editions.set_locked(shop, "spring", 2, True)
    list_flyers(shop, "spring", 2, Paging())
    editions.make_live(shop, "spring", 4)
    prune(shop)
    assert [each.edition for each in editions.list_editions(shop, "spring", Paging()).items] == [7, 6, 4, 2, 1]
    kept = dict(rows(shop, EditionRow.id, EditionRow.uid))
    assert set(shop.files.names("editions")) == set(kept.values()) and len(kept) == 5
    for table in (tables.members, FlyerRow.__table__):
        assert {row.edition_id for row in rows(shop, table)} == set(kept)
    if shop.settings.redis_url:
        with redis.Redis.from_url(shop.settings.redis_url, decode_responses=True) as cache:
            spaces = cache.keys(f"{shop.settings.redis_prefix}:cache:*")
            assert {space.split(":")[2] for space in spaces} == set(kept.values())
            assert all(cache.ttl(space) > 0 for space in spaces)


def test_pruning_removes_old_jobs_and_what_they_left(shop):
    cancelled, waiting = jobs.cancel_job(shop, upload(shop, ratings()).id), upload(shop, ratings())
    (shop.scratch / "of-a-killed-job").mkdir()
    shop.files.put("classifiers/of-a-killed-job/model.npz", io.BytesIO(b"half"))
    prune(shop)
    assert set(shop.files.names("uploads")) == {cancelled.id, waiting.id}
    long_ago = time.time() - 31 * DAY
    with shop.db.write() as session:
        session.execute(update(JobRow).where(JobRow.state != "queued").values(finished_at=long_ago))
    for path in (shop.settings.data_dir / "files" / "uploads").iterdir():
        os.utime(path, (long_ago, long_ago))
    prune(shop)
    assert [job.id for job in listed(shop)] == [waiting.id]
    assert set(shop.files.whole_files()) == {"owner.json", f"uploads/{waiting.id}"} and not any(shop.scratch.iterdir())


def test_pruning_empties_the_sqlite_broker_of_delivered_messages(tmp_path):
    broker = Broker(Settings(data_dir=tmp_path, redis_url=None))
    broker.declare()
    assert all(broker.send(queue.RUN_JOB, uid) for uid in "abc")
    with broker.celery.connection_for_read() as connection:
        assert all(connection.default_channel.basic_get("jobs", no_ack=True) for _ in range(2))
    broker.prune()
    with closing(sqlite3.connect(tmp_path / "broker.sqlite")) as file:
        assert file.execute("SELECT count(*) FROM kombu_message").fetchone() == (1,)
