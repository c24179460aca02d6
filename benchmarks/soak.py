"""Every fault in every kind of job, on both stacks, with default leases: `python -m benchmarks.soak`.

It starts its own PostgreSQL and Redis, and stops at the first outcome that is not the promised one.
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.harness import STACKS
from tests.operations import faults
from tests.rig import KINDS, Rig, Shop
from tests.servers import Postgres, Redis, SmallDisk, on_servers

USERS, ITEMS = 2000, 60  # about 60,000 generated ratings
RESTART_SECONDS = 60
DISK_MEGABYTES = 96


def report(stack: str, fault: str, outcome: str) -> None:
    print(f"{stack:9} {fault:36} {outcome}", flush=True)


def harm_workers(stack: str, rig: Rig, shop: Shop) -> None:
    for kind in KINDS:
        for victim in ("the worker", "everything"):
            seconds = faults.kill_before_commit(rig, shop, kind, victim == "everything")
            assert seconds < RESTART_SECONDS
            report(stack, f"kill -9 {victim}, {kind}", f"ran again after {seconds:.0f} s, took effect once")
    faults.kill_every_attempt(rig, shop, "edition")
    report(stack, "kill -9 on every attempt", "failed after three, with the reason")


def harm_servers(rig: Rig, shop: Shop, postgres: Postgres, redis: Redis) -> None:
    for fault, (harm, mend) in faults.redis_faults(redis).items():
        faults.lose_redis(rig, shop, harm, mend, KINDS)
        report("postgres", f"Redis {fault}", "flyers served, no job lost")
    for kind in KINDS:
        faults.restart_postgres(rig, shop, postgres, kind)
        report("postgres", f"PostgreSQL restarted, {kind}", "503 with Retry-After, then recovered")


def crowd(stack: str, rig: Rig, shop: Shop) -> None:
    answers, posted = faults.read_during_changes(rig, shop, editions_wanted=20, pause=0.1)
    report(stack, "32 readers, 20 editions", f"{answers:,} whole answers, {posted:,} ratings all stored")


def soak(stack: str, folder: Path) -> None:
    with ExitStack() as running:
        servers = [running.enter_context(server()) for server in (Postgres, Redis) if stack == "postgres"]
        rig = running.enter_context(Rig(folder, **on_servers(*servers) if servers else {}))
        shop = Shop(rig.api, USERS, ITEMS)
        crowd(stack, rig, shop)
        harm_workers(stack, rig, shop)
        if servers:
            harm_servers(rig, shop, *servers)


def fill_disk(stack: str, folder: Path) -> None:
    with ExitStack() as running:
        if stack == "postgres":
            owner = running.enter_context(Postgres(DISK_MEGABYTES))
            disk, rig = owner.disk, Rig(folder, **on_servers(owner, running.enter_context(Redis())))
        else:
            (folder / "data").mkdir(parents=True)
            disk = SmallDisk(folder / "data", DISK_MEGABYTES)
            owner = rig = Rig(folder, prefix=disk.prefix)
        running.enter_context(rig)
        faults.fill_disk(rig, Shop(rig.api, USERS, ITEMS), lambda: disk.fill(owner.process), KINDS)
    report(stack, "full disk, each kind of job", "507, data intact, done once there was room")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=STACKS, help="only this one")
    chosen = parser.parse_args().stack
    for stack in [chosen] if chosen else STACKS:
        for run in (soak, fill_disk):
            with tempfile.TemporaryDirectory() as folder:
                run(stack, Path(folder))


if __name__ == "__main__":
    main()
