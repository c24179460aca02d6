"""The fault table, with real processes and short leases. benchmarks/soak.py has the combinations left out here."""

import json
import os
import signal

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.services.jobs.jobs import get_job
from tests.harness import ADMIN_KEY, Api, eventually
from tests.operations import faults
from tests.rig import QUICK, Rig, Shop, is_gone
from tests.servers import Postgres, SmallDisk, on_servers


@pytest.fixture(scope="module")
def running(new_stores, tmp_path_factory):
    """Gives a stack's service and shop, started when first asked for."""
    started = {}

    def on(stack):
        if stack not in started:
            rig = Rig(tmp_path_factory.mktemp(stack), **QUICK, **new_stores(stack)).start()
            started[stack] = rig, None
            started[stack] = rig, Shop(rig.api)
        return started[stack]

    yield on
    for rig, _ in started.values():
        rig.stop()


both_stacks = pytest.mark.parametrize("on", ["embedded", "postgres"])


@pytest.mark.parametrize(
    ("on", "kind", "everything"),
    [
        ("embedded", "import", True),
        ("embedded", "edition", False),
        ("embedded", "training", False),
        ("postgres", "import", False),
        ("postgres", "edition", True),
        ("postgres", "training", False),
    ],
)
@pytest.mark.repeats("embedded-edition", "training", "postgres-import")
def test_a_killed_job_runs_again_and_takes_effect_once(running, on, kind, everything):
    faults.kill_before_commit(*running(on), kind, everything)


@pytest.mark.parametrize("fault", ["stopped", "hung", "flushed", "restarted"])
@pytest.mark.repeats("stopped", "flushed")
def test_without_redis_flyers_are_served_and_no_job_is_lost(running, cache_server, fault):
    faults.lose_redis(*running("postgres"), *faults.redis_faults(cache_server)[fault], ["edition", "import"])


def test_a_restart_of_postgres_is_a_503_and_then_over(running, postgres):
    faults.restart_postgres(*running("postgres"), postgres, "import")


@both_stacks
@pytest.mark.repeats("embedded")
def test_readers_get_whole_answers_while_editions_go_live(running, on):
    faults.read_during_changes(*running(on), editions_wanted=4, pause=0.1)


@pytest.mark.thorough
def test_a_job_that_always_kills_its_worker_fails_after_three_attempts(running):
    faults.kill_every_attempt(*running("embedded"), "import")


def test_a_cancelled_job_changes_nothing_and_cannot_keep_its_worker(running):
    rig, shop = running("embedded")
    before = shop.visible()
    with rig.gate("job-progress") as arrival:
        job = shop.start("import")
        worker = psutil.Process(arrival())
        assert rig.api.call("POST", f"/jobs/{job['id']}/cancel")["state"] == "cancelled"
        eventually(lambda: is_gone(worker))
    rig.api.result(shop.start("edition"))
    assert shop.visible() == shop.after(before, "edition")


@pytest.mark.parametrize(("on", "how"), [("embedded", signal.SIGINT), ("postgres", signal.SIGTERM)])
@pytest.mark.repeats("embedded")
def test_a_stop_leaves_nothing_behind_and_costs_no_attempt(running, on, how):
    rig, shop = running(on)
    backend, logged = rig.backend(), len(rig.log.read_text())
    with rig.gate("job-progress") as arrival:
        job = shop.start("import")
        arrival()
        processes = rig.processes()
        assert not [area for process in processes for area in process.memory_maps() if "/dev/shm" in area.path]
        assert any(backend.scratch.iterdir())
        os.killpg(rig.process.pid, how)  # as a terminal does
        assert rig.process.wait(60) == 0
    assert all(map(is_gone, processes))
    assert not any(backend.scratch.iterdir()) and not any(rig.temporary.iterdir())
    assert "traceback" not in rig.log.read_text()[logged:].lower()
    assert (get_job(backend, job["id"]).state, get_job(backend, job["id"]).attempts) == ("queued", 0)
    rig.start().api.result(job)


@both_stacks
def test_logs_are_json_with_request_and_job_ids_and_no_secrets(running, on):
    rig, shop = running(on)
    customer, key = "Ann-4711", rig.api.call("POST", "/keys", {})["key"]
    reader = Api(rig.api.url, key)
    reader.flyer(shop.campaign, customer)
    reader.refused(403, "DELETE", f"{shop.dataset}/users/{customer}")
    rig.api.refused(404, "GET", f"/nowhere/{customer}?user={customer}")
    rig.api.failure(rig.api.upload(shop.name, f"user,item,rating\n{customer},i1,{customer}\n"))
    asked = rig.api.send("POST", f"{shop.campaign}/editions")
    job = rig.api.ended(asked.json())

    def entries():
        lines = rig.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if not line.startswith("flyerkit is at")]

    eventually(
        lambda: [each for each in entries() if (each.get("job_id"), each["message"]) == (job["id"], "Succeeded")]
    )
    of_request = [each for each in entries() if each.get("request_id") == asked.headers["x-request-id"]]
    assert of_request[0]["job_id"] == job["id"]
    assert of_request[-1]["route"] == "/v1/campaigns/{campaign}/editions"
    metrics = rig.api.send("GET", "/metrics").text
    assert not [secret for secret in (customer, key, ADMIN_KEY) if secret in rig.log.read_text() + metrics]
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    assert samples["flyerkit_jobs", "import", "failed"] >= 1
    assert samples["flyerkit_request_seconds_count", "DELETE", "/v1/datasets/{dataset}/users/{user}", "403"] == 1


def test_a_full_disk_under_sqlite_and_the_file_store(tmp_path):
    (tmp_path / "data").mkdir()
    disk = SmallDisk(tmp_path / "data", 32)
    with Rig(tmp_path, prefix=disk.prefix, **QUICK) as rig:
        faults.fill_disk(rig, Shop(rig.api), lambda: disk.fill(rig.process), ["import", "edition"])


@pytest.mark.thorough
def test_a_full_disk_under_postgres(tmp_path, cache_server):
    with Postgres(small_disk=32) as server, Rig(tmp_path, **QUICK, **on_servers(server, cache_server)) as rig:
        faults.fill_disk(rig, Shop(rig.api, users=600), lambda: server.disk.fill(server.process), ["import"])
