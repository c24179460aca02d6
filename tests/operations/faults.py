"""Each fault with its promised outcome. The tests run them quickly, and benchmarks/soak.py with default settings."""

import itertools
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from app.storage.tables import EditionRow, ImportRow
from tests.harness import ADMIN_KEY, Api, eventually
from tests.rig import kill, rows
from tests.samples import items_of

RATING = {"user": "u1", "item": "i1", "rating": 5}
EVALUATION = {"methods": ["best-rating"], "groups": [3], "flyer_size": 4, "folds": 2}


def kill_before_commit(rig, shop, kind, everything):
    """Returns the seconds from the restart until the job ran again."""
    before = shop.visible()
    with rig.gate("job-commit") as arrival:
        job = shop.start(kind)
        worker = arrival()
        assert shop.visible() == before
        rig.kill() if everything else kill(worker)
    restarted = time.monotonic()
    if everything:
        rig.start()
    eventually(lambda: rig.api.get(f"/jobs/{job['id']}")["attempts"] > 1)
    seconds = time.monotonic() - restarted
    rig.api.result(job)
    assert shop.visible() == shop.after(before, kind)
    backend = rig.backend()
    eventually(
        lambda: not any(rows(backend, each, where=[each.token.is_not(None)]) for each in (ImportRow, EditionRow))
    )
    eventually(lambda: not any(backend.scratch.iterdir()))
    return seconds


def kill_every_attempt(rig, shop, kind):
    before = shop.visible()
    with rig.gate("job-progress") as arrival:
        job = shop.start(kind)
        for _ in range(3):
            kill(arrival())
        assert "died on each of 3 attempts" in rig.api.failure(job)
    assert shop.visible() == before
    rig.api.result(rig.api.call("POST", f"/jobs/{job['id']}/retry"))
    assert shop.visible() == shop.after(before, kind)


def readiness(rig):
    answer = rig.api.http.get("/readyz")
    assert answer.status_code == (200 if all(answer.json().values()) else 503)
    return answer.json()


def is_ready(rig):
    return all(readiness(rig).values())


def lose_redis(rig, shop, harm, mend, kinds):
    """One job is running, one has its message in Redis, and the others are asked for while Redis is away."""
    before, flyers = shop.visible(), [rig.api.flyer(shop.campaign, f"u{n}") for n in range(10)]
    with rig.gate("job-progress") as arrival:
        jobs = [rig.api.call("POST", f"{shop.dataset}/evaluations", EVALUATION)]
        arrival()
        jobs.append(shop.start(kinds[0]))
        harm()
        try:
            assert [rig.api.flyer(shop.campaign, f"u{n}") for n in range(10)] == flyers
            jobs += [shop.start(kind) for kind in kinds[1:]]
            assert not mend or not readiness(rig)["broker"]
        finally:
            mend and mend()
    for job in jobs:
        rig.api.result(job)
    assert shop.visible() == shop.after(before, *kinds)
    eventually(lambda: is_ready(rig))


def redis_faults(server):
    """How to harm it, and how to mend it."""
    return {
        "stopped": (server.stop, server.start),
        "hung": (server.hang, server.resume),
        "flushed": (server.client.flushall, None),
        "restarted": (lambda: (server.stop(), server.start()), None),
    }


def restart_postgres(rig, shop, server, kind):
    before, processes = shop.visible(), rig.processes()
    with rig.gate("job-commit") as arrival:
        job = shop.start(kind)
        arrival()
        server.stop()
    try:
        asks = [("GET", f"{shop.campaign}/users/u1/flyer", None), ("POST", f"{shop.dataset}/interactions", [RATING])]
        for answer in (rig.api.send(*ask) for ask in asks):
            assert (answer.status_code, answer.headers["retry-after"]) == (503, "2")
        assert not readiness(rig)["database"]
        assert 'flyerkit_up{part="database"} 0' in rig.api.send("GET", "/metrics").text
    finally:
        server.start()
    rig.api.result(job)
    assert shop.visible() == shop.after(before, kind)
    eventually(lambda: is_ready(rig))
    assert rig.processes() == processes


def fill_disk(rig, shop, fill, kinds):
    """The disk fills while each job runs. The job says so, or waits for room if even that cannot be written."""
    for kind in kinds:
        before, flyer = shop.visible(), rig.api.flyer(shop.campaign, "u1")
        with rig.gate("job-claimed") as arrival:
            job = shop.start(kind)
            arrival()
            filler = fill()
        eventually(lambda job=job: _lines_about(rig, job, "The disk is full", "Succeeded"))
        if kind == "import" or not _lines_about(rig, job, "Succeeded"):  # a few rows may fit in pages already there
            assert (shop.visible(), rig.api.flyer(shop.campaign, "u1")) == (before, flyer)
        while (answer := rig.api.send("POST", f"{shop.dataset}/interactions", _newcomers(5000))).is_success:
            before |= {"interactions": before["interactions"] + 5000, "import": before["import"] + 1}
        assert answer.status_code == 507 and "disk is full" in answer.json()["detail"]
        filler.unlink()
        if error := rig.api.ended(job)["error"]:
            assert "disk is full" in error
            rig.api.result(rig.api.call("POST", f"/jobs/{job['id']}/retry"))
        assert shop.visible() == shop.after(before, kind)
    assert "traceback" not in rig.log.read_text().lower()


def _newcomers(count):
    return [RATING | {"user": secrets.token_hex(8)} for _ in range(count)]


def _lines_about(rig, job, *messages):
    lines = rig.log.read_text().splitlines()
    return [line for line in lines if job["id"] in line and any(message in line for message in messages)]


def read_during_changes(rig, shop, editions_wanted, clients=32, pause=0):
    """Returns how many answers were checked, and how many ratings were posted."""
    api, done, before = rig.api, threading.Event(), shop.visible()
    users = shop.ratings["user"].unique().sort().to_list()

    def until_done(things):
        for thing in things:
            yield thing
            if done.wait(pause):
                break

    def read(client):
        asked = until_done(itertools.islice(itertools.cycle(users), client, None))
        return [(user, shared.flyer(shop.campaign, user)) for user in asked]

    def post():
        new = until_done(_newcomers(1) for _ in itertools.count())
        return sum(api.call("POST", f"{shop.dataset}/interactions", each)["received"] for each in new)

    def live():
        flyers = {flyer["group"]: items_of(flyer) for flyer in api.get(f"{shop.campaign}/flyers")["items"]}
        members = {group: api.get(f"{shop.campaign}/groups/{group}/members", limit=10_000) for group in flyers}
        return {user: (group, flyers[group]) for group in flyers for user in members[group]["items"]}

    shared = Api(api.url, ADMIN_KEY)
    truth = {before["edition"]: live()}
    with ThreadPoolExecutor(clients + 1) as pool:
        readers, poster = [pool.submit(read, client) for client in range(clients)], pool.submit(post)
        try:
            for seed in range(editions_wanted):  # each differs from the last in its groups and its length
                api.campaign(shop.name, shop.name, method="best-rating", groups=2 + seed % 3, flyer_size=3 + seed % 2)
                number = api.build(shop.campaign)["edition"]
                truth[number] = live()
        finally:
            done.set()
    for answers in (reader.result() for reader in readers):
        seen = [answer["edition"] for _, answer in answers]
        assert seen == sorted(seen)
        assert all((answer["group"], items_of(answer)) == truth[answer["edition"]][user] for user, answer in answers)
    assert len(truth) == editions_wanted + 1
    assert shop.visible()["interactions"] == before["interactions"] + poster.result()
    return sum(len(reader.result()) for reader in readers), poster.result()
