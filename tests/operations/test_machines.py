"""The compose file's commands as separate processes, two of each, that share only PostgreSQL, Redis and S3."""

import json
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from app.settings import Settings
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, PartRow
from tests.harness import Api, environment, eventually
from tests.operations import faults
from tests.rig import QUICK, Rig, Shop, is_gone, kill, rows
from tests.servers import S3, program

EVALUATION = faults.EVALUATION | {"folds": 4}
PARTS = ("database", "broker", "worker", "scheduler")


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    file = Path(shutil.copy(Path(__file__).parents[2] / "docker-compose.yml", tmp_path_factory.mktemp("compose")))
    file.with_name(".env").write_text("POSTGRES_PASSWORD=secret\nFLYERKIT_ADMIN_KEY=secret\nFLYERKIT_KEEP_EDITIONS=3\n")
    config = [program("docker-compose"), "--file", file, "config", "--format", "json"]
    return json.loads(subprocess.run(config, env=environment(), check=True, capture_output=True).stdout)["services"]


def test_the_compose_file_sets_only_real_settings_and_publishes_only_the_api(compose):
    names = {name for service in compose.values() for name in service.get("environment", {})}
    assert {name.removeprefix("FLYERKIT_").lower() for name in names if "FLYERKIT" in name} <= {*Settings.model_fields}
    published = {name: port["host_ip"] for name, service in compose.items() for port in service.get("ports", [])}
    assert published == {"api": "127.0.0.1"}


def test_the_compose_file_hands_on_the_settings_in_its_env_file(compose):
    for part in ("migrate", "api", "worker", "scheduler"):
        assert compose[part]["environment"]["FLYERKIT_KEEP_EDITIONS"] == "3"
    assert int(compose["postgres"]["shm_size"]) >= 2**28


def everything(shop):
    """The outcome of an import, an edition, an evaluation and a training."""
    api = shop.api
    started = [api.call("POST", f"{shop.dataset}/evaluations", EVALUATION), shop.start("training")]
    evaluation, _ = map(api.result, started)
    return {
        "evaluation": evaluation,
        "report": api.get(f"{shop.classifier}/report"),
        "predictions": api.call("POST", f"{shop.classifier}/predictions", {"rows": [{"item": "i1"}, {"item": "i2"}]}),
        **{name: api.table(f"{shop.campaign}/{name}").rows() for name in ("flyers.csv", "mailing-list.csv")},
    }


@pytest.fixture(scope="module")
def site(compose, new_stores, tmp_path_factory):
    with ExitStack() as stack:
        s3 = stack.enter_context(S3())
        shared = QUICK | new_stores("postgres") | {"file_store_url": "s3://flyerkit/files"}

        def machine(service):
            name, *options = (word.replace("0.0.0.0", "127.0.0.1") for word in compose[service]["command"])
            return Rig(tmp_path_factory.mktemp(service), name, options=options, variables=s3.variables, **shared)

        assert machine("migrate").start().process.wait() == 0
        schedulers, apis = ([stack.enter_context(machine(name)) for _ in range(2)] for name in ("scheduler", "api"))
        assert eventually(lambda: faults.readiness(apis[0]) == dict.fromkeys(PARTS, True) | {"worker": False})
        workers = [stack.enter_context(machine("worker"))]
        alone = everything(Shop(apis[0].api))
        workers.append(stack.enter_context(machine("worker")))
        eventually(lambda: "flyerkit_workers 2" in apis[0].api.send("GET", "/metrics").text)
        stores = Backend(Settings(data_dir=tmp_path_factory.mktemp("test"), database_url=shared["database_url"]))
        yield SimpleNamespace(
            apis=apis, workers=workers, schedulers=schedulers, s3=s3, stores=stores, alone=alone, shop=Shop(apis[0].api)
        )


def hold_a_part_each(site, stack):
    """Starts an evaluation. Returns it, and the pids of its own worker and of the other, which wait at a gate."""
    arrivals = [stack.enter_context(worker.gate("part-claimed")) for worker in site.workers]
    job = site.shop.api.call("POST", f"{site.shop.dataset}/evaluations", EVALUATION)
    pids = {worker: arrival() for worker, arrival in zip(site.workers, arrivals, strict=True)}
    helper, owner = sorted(site.workers, key=lambda worker: any((worker.data_dir / "scratch").iterdir()))
    return job, SimpleNamespace(rig=owner, pid=pids[owner]), SimpleNamespace(rig=helper, pid=pids[helper])


def test_two_workers_give_what_one_gave(site):
    assert everything(site.shop) == site.alone
    assert not [rig for rig in site.apis + site.workers if (rig.data_dir / "files").exists()]
    assert not [rig for rig in site.apis + site.workers + site.schedulers if "traceback" in rig.log.read_text()]


def test_a_killed_helper_costs_only_its_part(site):
    with ExitStack() as gates:
        job, _, helper = hold_a_part_each(site, gates)
        kill(helper.pid)
    assert site.shop.api.result(job) == site.alone["evaluation"]
    assert site.shop.api.ended(job)["attempts"] == 1


def test_the_killed_owner_of_a_job_costs_only_its_part_too(site):
    def solved():
        theirs = [PartRow.owner.startswith(job["id"]), PartRow.result.is_not(None)]
        return set(rows(site.stores, PartRow.id, PartRow.lease_until, where=theirs))

    with ExitStack() as later:
        for worker in site.workers:
            later.enter_context(worker.gate("job-commit"))
        with ExitStack() as gates:
            job, owner, helper = hold_a_part_each(site, gates)
            (helper.rig.gates / "part-claimed").unlink()
            before = eventually(lambda: len(done := solved()) == EVALUATION["folds"] - 1 and done)
            kill(owner.pid)
        eventually(lambda: any(worker.waiting_at("job-commit") for worker in site.workers))
        assert before < solved()
    assert site.shop.api.result(job) == site.alone["evaluation"]


def test_two_api_processes_agree_at_once(site):
    (one, other), shop = (rig.api for rig in site.apis), site.shop
    key = one.call("POST", "/keys", {})
    reader, path = Api(other.url, key["key"]), f"{shop.campaign}/users/u5/flyer"
    edition = reader.get(path)["edition"]
    one.build(shop.campaign)
    assert reader.get(path)["edition"] == edition + 1
    one.call("POST", f"{shop.dataset}/suppressions", {"users": ["u5"]})
    assert "no flyer" in reader.refused(404, "GET", path)
    one.call("DELETE", f"/keys/{key['id']}")
    reader.refused(401, "GET", path)


def test_two_schedulers_build_one_edition_and_prune_the_bucket(site):
    api = site.shop.api
    campaign = api.campaign(site.shop.name, "weekly", method="best-rating", schedule={"cron": "0 6 29 2 *"})
    with site.stores.db.write() as session:
        session.execute(update(CampaignRow).where(CampaignRow.name == "weekly").values(next_run_at=time.time()))
    eventually(lambda: api.get(campaign)["live_edition"])
    assert api.get("/jobs", subject="weekly")["total"] == 1
    files = len(site.s3.client.find("flyerkit/files/editions"))
    api.call("DELETE", campaign)
    eventually(lambda: len(site.s3.client.find("flyerkit/files/editions")) < files)
    assert not site.s3.client.find("flyerkit/files/uploads")


def test_dead_schedulers_show_in_readiness_and_metrics(site):
    assert faults.is_ready(site.apis[0])
    for scheduler in site.schedulers:
        scheduler.kill()
    eventually(lambda: faults.readiness(site.apis[0]) == dict.fromkeys(PARTS, True) | {"scheduler": False})
    assert 'flyerkit_up{part="scheduler"} 0' in site.apis[0].api.send("GET", "/metrics").text


def test_worker_processes_leave_with_a_killed_parent(site):
    parent, child = site.workers[1].processes()
    parent.kill()
    eventually(lambda: is_gone(child))


def test_without_s3_flyers_are_served_and_an_upload_is_asked_to_wait(site):
    """The last test, since the server stays down."""
    api, shop = site.shop.api, site.shop
    site.s3.stop()
    assert api.flyer(shop.campaign, "u6")["items"]
    assert api.call("POST", f"{shop.dataset}/suppressions", {"users": ["u6"]})["added"]
    assert "file store" in api.refused(503, "POST", f"{shop.dataset}/imports", files={"file": ("f", "user,item")})
