"""A service that can be harmed at a chosen moment, and a shop to harm."""

import os
import secrets
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
import psutil
from sqlalchemy import select

from tests.harness import Service, eventually
from tests.samples import ratings

QUICK = {"lease_seconds": 2, "worker_processes": 1}
KINDS = ("import", "edition", "training")


class Rig(Service):
    def __init__(self, folder, command="serve", *, prefix=(), options=(), variables=None, **settings):
        self.gates, self.temporary = folder / "gates", folder / "temporary"
        for each in (self.gates, self.temporary):
            each.mkdir(parents=True, exist_ok=True)
        super().__init__(folder, command, **settings)
        path = [str(Path(__file__).with_name("gates")), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.variables = {"PYTHONPATH": os.pathsep.join(path), "TMPDIR": str(self.temporary)}
        self.variables |= variables or {}
        self._arguments = [*prefix, *self._arguments, *options]

    @contextmanager
    def gate(self, name):
        """Holds workers at a failpoint. Yields a wait for the pid of the next worker to get there."""
        shut = self.gates / name

        def arrival():
            reached = eventually(lambda: self.waiting_at(name))[0]
            reached.unlink()
            return int(reached.suffix[1:])

        for reached in self.waiting_at(name):
            reached.unlink()
        shut.touch()
        try:
            yield arrival
        finally:
            shut.unlink(missing_ok=True)

    def waiting_at(self, name):
        return list(self.gates.glob(f"{name}.*"))

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self):
        """Every process is frozen first, so that none gets to tidy up after another."""
        processes = self.processes()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        self.process.wait()


def kill(pid):
    os.kill(pid, signal.SIGKILL)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def stores_of(backend):
    return backend.settings.model_dump(include={"data_dir", "database_url", "redis_url", "redis_prefix"})


def rows(backend, *columns, where=()):
    with backend.db.read() as session:
        return session.execute(select(*columns).where(*where)).all()


def shelves(count=30):
    return pl.DataFrame({"item": [f"i{n}" for n in range(count)]}).with_columns(
        shelf=pl.format("s{}", pl.int_range(count) % 3), aisle=pl.format("a{}", pl.int_range(count) % 3)
    )


class Shop:
    """A dataset with a live campaign and an untrained classifier."""

    def __init__(self, api, users=60, items=30):
        self.api, self.ratings = api, ratings(users, items)
        self.name = api.dataset("ratings", self.ratings, items=shelves(items))
        self.dataset, self.classifier = f"/datasets/{self.name}", f"/classifiers/{self.name}"
        self.campaign = api.built(self.name, name=self.name, method="best-rating")
        api.call("PUT", self.classifier, {"dataset": self.name, "table": "items", "target": "shelf", "folds": 2})

    def start(self, kind):
        if kind == "import":  # as many ratings again, by new users
            return self.api.upload(self.name, self.ratings.with_columns(pl.col("user") + secrets.token_hex(4)))
        return self.api.call(
            "POST", f"{self.campaign}/editions" if kind == "edition" else f"{self.classifier}/trainings"
        )

    def visible(self):
        """What each kind of job changes."""
        return {
            "interactions": self.api.get(self.dataset)["interactions"],
            "import": self.api.get(f"{self.dataset}/imports")["total"],
            "edition": self.api.flyer(self.campaign, "u1")["edition"],
            "newest": self.api.get(f"{self.campaign}/editions")["items"][0]["edition"],
            "training": self.api.get(self.classifier)["version"],
        }

    def after(self, before, *kinds):
        """What is visible once each of these jobs has taken effect once."""
        steps = dict.fromkeys(kinds, 1)
        steps |= {"interactions": self.ratings.height * ("import" in kinds), "newest": "edition" in kinds}
        return {name: value + steps.get(name, 0) for name, value in before.items()}
