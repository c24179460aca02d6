"""A large edition, by ranges of customers that any free worker takes. No process holds all the lines.

A first round of parts reads each range from the database, surveys it and leaves its lines in the file store.
Once the flyers are chosen, a second round places each range's customers.
"""

import hashlib
from collections.abc import Collection, Iterator
from datetime import date
from functools import cache

import numpy as np
import polars as pl

from app.engine.grouping.assign import Placement
from app.engine.methods.best_response import sampled
from app.engine.methods.best_response.sampled import Placer, SampledPlan, plan_on_samples
from app.engine.plan import PlanRequest
from app.engine.types import Arrays, Ints, within
from app.services.datasets import tallies
from app.services.datasets.snapshot import Snapshot, assemble, history_of, moved
from app.services.datasets.survey import Survey, surveyed_lines
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import Vocabulary, within_keys
from app.services.jobs.context import JobContext
from app.services.jobs.parts import Part, Solver, folder_of, spread
from app.storage.bulk import chunks

SLICES_A_PART = 4


class Ranges:
    def __init__(self, context: JobContext, view: TableView) -> None:
        self._context, self._files, self._folder = context, context.backend.files, folder_of(context)
        self._view = view
        with context.backend.db.read() as session:
            customers = tallies.lines_by_customer(session, self._view.generation(session).id)
        most = context.backend.settings.customers_a_part
        is_large = customers.height > 2 * most or customers["lines"].sum() > 2 * sampled.SAMPLE_LINES
        self.are_needed = is_large and context.dataset.kind == "purchases"
        # Weighted so that a part has neither too many lines nor too many customers.
        weighted = customers.with_columns(pl.col("lines").clip(SLICES_A_PART * tallies.SLICE_LINES // most))
        self._slices = list(chunks(tallies.ranges_of(weighted), SLICES_A_PART))
        self._stems = [f"{self._folder}/{some[0][0]}-{some[-1][1]}" for some in self._slices]

    def snapshot(self, merchandise: Collection[str]) -> Snapshot:
        before = self._view.before and self._view.before.isoformat()
        parts = [
            {"stem": stem, "slices": some, "before": before}
            for stem, some in zip(self._stems, self._slices, strict=True)
        ]
        survey, written = Survey(), spread(self._context, range_solver(self._context), parts, 0.1)
        for stem, names in zip(self._stems, written, strict=True):
            survey.add_tables({name: self._files.read_frame(f"{stem}.{name}") for name in names})
        return assemble(self._context.backend, self._view, survey, self._lines, merchandise)

    def _lines(self) -> Iterator[pl.DataFrame]:
        return (self._files.read_frame(f"{stem}.lines") for stem in self._stems)

    def plan(self, snapshot: Snapshot, addressees: Ints, request: PlanRequest) -> SampledPlan:
        if (sharing := snapshot.sharing(addressees)).height:  # a household's members may lie in different ranges
            self._files.write_frame(
                f"{self._folder}/moved", pl.concat(moved(lines, sharing) for lines in self._lines())
            )
        snapshot = snapshot.by_household(addressees)

        def place_everyone(placer: Placer) -> list[Placement]:
            assert request.rules.mailed is not None
            mailed = np.flatnonzero(request.rules.mailed).astype(np.int32)
            keys = {
                "customers": snapshot.users.table["key"].to_numpy()[mailed],
                "items": snapshot.items.table["key"].to_numpy(),
            }
            return self._place(placer.arrays() | keys | {"indices": mailed}, bool(sharing.height))

        progress = within(self._context.progress, 0.1, 0.9)
        return plan_on_samples(
            snapshot.line_counts, len(snapshot.items), snapshot.history_of, place_everyone, request, progress
        )

    def _place(self, work: Arrays, has_moved: bool) -> list[Placement]:
        # Named by its content, so that another attempt reuses the ranges only if it chose the same flyers.
        digest = hashlib.blake2s()
        for array in work.values():
            digest.update(np.ascontiguousarray(array).data)
        self._files.write_arrays(path := f"{self._folder}/{digest.hexdigest()}.npz", work)
        self._context.progress(0, "placing customers")
        parts = [
            {"stem": stem, "work": path, "keys": (some[0][0], some[-1][1]), "moved": has_moved}
            for stem, some in zip(self._stems, self._slices, strict=True)
        ]
        found = spread(self._context, range_solver(self._context), parts, 0.9 - self._context.share)
        return [Placement.from_arrays(self._files.read_arrays(each)) for each in found if each]

    def delete_files(self) -> None:
        self._files.delete(self._folder)


def range_solver(context: JobContext) -> Solver:
    files = context.backend.files

    @cache
    def read_work(path: str) -> tuple[Placer, pl.DataFrame, Vocabulary]:
        work = files.read_arrays(path)
        mailed = pl.DataFrame({"key": work["customers"], "index": work["indices"]})
        return Placer.from_arrays(work), mailed, Vocabulary(pl.DataFrame({"key": work["items"]}), {})

    def survey_range(part: Part) -> list[str]:
        before = date.fromisoformat(part["before"]) if part["before"] else None
        survey, view = Survey(), TableView(context.dataset, context.revision, before=before)
        lines = surveyed_lines(context.backend.db, view, survey, [(first, last) for first, last in part["slices"]])
        tables = survey.tables()
        for name, table in (tables | {"lines": lines}).items():
            files.write_frame(f"{part['stem']}.{name}", table)
        return list(tables)

    def place_range(part: Part) -> str | None:
        (placer, mailed, items), lines = read_work(part["work"]), files.read_frame(f"{part['stem']}.lines")
        if part["moved"]:
            others = files.read_frame(f"{folder_of(context)}/moved")
            lines = pl.concat([lines, others.filter(pl.col("customer_key").is_between(*part["keys"]))])
        users = Vocabulary(within_keys(mailed, lines["customer_key"]), {})
        placement = placer.place(history_of("purchases", users, items, [lines]), users.table["index"].to_numpy())
        if placement is None:
            return None
        files.write_arrays(path := f"{part['work']}.{part['stem'].rpartition('/')[2]}", placement.arrays())
        return path

    return lambda part: place_range(part) if "work" in part else survey_range(part)
