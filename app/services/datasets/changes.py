"""Write an import, a post or an undo into the interactions, for the customers that it touches and no others.

A change marks the rows that it adds and removes with its id, in as many transactions as it needs. Readers ignore its
marks until `finish` gives it a revision.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from sqlalchemy import BigInteger, ColumnElement, Select, or_, select, update
from sqlalchemy.orm import Session

from app.formats.read.options import FOR_GOOD
from app.services.common.rows import by_id, raise_revision, refresh_editions
from app.services.datasets import tallies
from app.services.datasets.attributes import KeyRange
from app.services.datasets.cancellations import cancelling_imports
from app.services.datasets.interactions import (
    UNDATED,
    Customers,
    changes_after,
    counts_in,
    period_of,
    periods_of,
    shelf,
    stored_in,
    with_shelves,
)
from app.services.datasets.merging import COLUMNS, LINE, PAIR, as_lines, is_outdated, merge, replay
from app.services.datasets.views import BUYERS, SHOWN_AT, TableView, columns_of, in_force
from app.storage.bulk import BATCH_ROWS, LAST_KEY, insert_frame, is_among, read_frame
from app.storage.tables import DatasetRow, GenerationRow, ImportRow, interactions

HIDDEN_GRACE_SECONDS = 600  # an export that began before the change may still be reading the hidden rows
EVERYONE: KeyRange = (0, LAST_KEY)
ROW = (interactions.c.added_by.cast(BigInteger) * 2**32 + interactions.c.line).label("row")
NO_LINES = as_lines(pl.DataFrame(schema={"row": pl.Int64}))
# The number in an order's name. Shops count upwards, so a period's lowest and highest say whether it may hold an order.
SERIAL = pl.col("order").str.extract(r"([0-9]{1,15})[^0-9]*$").cast(pl.Int64).fill_null(0)


@dataclass(frozen=True)
class Edit:
    added: pl.DataFrame  # rows of `interactions`
    removed: pl.DataFrame  # lines

    @property
    def periods(self) -> pl.DataFrame:
        """Each period that it adds to, with the lowest and highest serial number of its orders."""
        orders = self.added.lazy().select(pl.max_horizontal("period", shelf(pl.col("period"))), "order").unique()
        numbered = orders.select("period", serial=pl.when(pl.col("order").is_not_null()).then(SERIAL))
        return numbered.group_by("period").agg(low=pl.min("serial"), high=pl.max("serial")).collect(engine="in-memory")

    def pieces(self) -> Iterator[Edit]:
        """Each is small enough for one short transaction."""
        for start in range(0, max(self.added.height, self.removed.height), BATCH_ROWS):
            yield Edit(self.added.slice(start, BATCH_ROWS), self.removed.slice(start, BATCH_ROWS))


class Change:
    """`append`, `shelve` and `replay` only read. Each gives an edit, for `write`."""

    def __init__(self, dataset: DatasetRow, row: ImportRow, generation: GenerationRow, first_line: int = 0) -> None:
        self.dataset, self.id, self.undoes, self.generation = dataset, row.id, row.undoes, generation
        self.added = self.corrected = self.outdated = self.growth = 0  # lines
        self.periods: set[int] = set()
        self._view = TableView(dataset, LAST_KEY, pending=row.id)  # all that is finished, and this
        self._rows_made = first_line
        self.tallies = tallies.Changes()
        self._removed = [NO_LINES["row"]]
        self._begun_at = dataset.revision
        self._follows_cancellations: bool | None = None

    def append(self, session: Session, lines: pl.DataFrame) -> Edit:
        """Merge in all the import's lines of some customers."""
        new = self._numbered(self._whole_orders(session, as_lines(lines)).with_columns(import_id=self.id))
        returning = new.filter(
            pl.col("customer_key").is_in(tallies.among(session, self.generation.id, _customers(new)))
        )
        stored = (
            self._counting(session, returning, self._periods_near(session, returning)) if returning.height else NO_LINES
        )
        merged = merge(self.dataset.kind, stored, self._without_outdated(session, new), self.dataset.time_zone)
        self.added, self.corrected = self.added + merged.added, self.corrected + merged.corrected
        return self._edit(stored, merged.lines, new)

    def _without_outdated(self, session: Session, new: pl.DataFrame) -> pl.DataFrame:
        if new["post"].count() or not new["order"].count():
            return new
        if self._follows_cancellations is None:  # most imports are spared the search for them
            self._follows_cancellations = bool(cancelling_imports(session, self._view))
        if not self._follows_cancellations:
            return new
        periods, for_good = self._periods_near(session, new), interactions.c.cancelled == FOR_GOOD
        earlier = self.originals(session, self.generation, periods, _customers(new), for_good)
        both = pl.concat([self._in_turn(session, earlier), new], how="diagonal_relaxed")
        both = both.with_columns(pl.col("turn").fill_null(LAST_KEY))
        outdated = both.select(is_outdated()).to_series().tail(new.height)
        self.outdated += int(outdated.sum())
        return new.filter(~outdated)

    def _whole_orders(self, session: Session, lines: pl.DataFrame) -> pl.DataFrame:
        """An order that a file has only as cancelled loses all its stored items, also those that the file lacks."""
        if not lines["cancelled"].count():
            return lines
        order = ["customer_key", "order"]
        gone = lines.filter(pl.col("cancelled").is_not_null().all().over(order)).unique(order, keep="first")
        theirs = stored_in(session, self.generation.id, self._periods_near(session, gone), _customers(gone))
        stored = read_frame(session, select(*interactions.c[*PAIR, "order"]).where(theirs, counts_in(self._view)))
        others = gone.drop("item_key").join(stored.unique().join(lines, on=[*PAIR, "order"], how="anti"), on=order)
        return pl.concat([lines, others.select(lines.columns).sort(*PAIR, "order")])

    def shelve(self, originals: pl.DataFrame) -> Edit:
        """Keep lines of other imports, which have an `import_id`, for a replay."""
        return self._edit(NO_LINES, NO_LINES, self._numbered(originals.sort("row")))

    def replay(self, session: Session, touched: pl.DataFrame) -> Edit:
        """Merge the lines of these customers and items again, from the imports that count."""
        if touched.is_empty():
            return self._edit(NO_LINES, NO_LINES)
        periods = periods_of(by_id(session, GenerationRow, self.generation.id))
        originals = self.originals(session, self.generation, periods, _customers(touched))
        originals = self._in_turn(session, originals.join(touched, on=PAIR, how="semi"))
        return self._edit(
            self._counting(session, touched, periods), replay(self.dataset.kind, originals, self.dataset.time_zone)
        )

    def load(self, session: Session, originals: pl.DataFrame) -> Edit:
        """Store all that several imports hold of some customers who have no lines yet."""
        new = self._numbered(originals)
        return self._edit(NO_LINES, replay(self.dataset.kind, self._in_turn(session, new)), new)

    def _in_turn(self, session: Session, originals: pl.DataFrame) -> pl.DataFrame:
        """The lines of the imports that count, with each import's `turn`, except those of days that were replaced."""
        counts = (in_force(ImportRow, LAST_KEY) | (ImportRow.id == self.id)) & ImportRow.id.is_distinct_from(
            self.undoes
        )
        theirs = is_among(session, ImportRow.id, originals["import_id"].unique().to_list())
        turns = read_frame(session, select(ImportRow.id.label("import_id"), SHOWN_AT).where(counts, theirs))
        originals = originals.join(turns.rename({"shown_at": "turn"}), on="import_id")
        replacements = select(SHOWN_AT, ImportRow.starts, ImportRow.ends).filter_by(dataset_id=self.dataset.id)
        for turn, starts, ends in session.execute(replacements.where(counts, ImportRow.starts.is_not(None))):
            replaced = (pl.col("turn") < turn) & pl.col("timestamp").is_between(starts, ends)
            originals = originals.filter(~replaced.fill_null(False))
        return originals

    def originals(
        self, session: Session, source: GenerationRow, periods: list[int], whose: Customers, *more: ColumnElement[bool]
    ) -> pl.DataFrame:
        """Lines as they were imported, whether or not they count, with their `import_id`."""
        theirs = stored_in(session, source.id, with_shelves(periods), whose)
        query = select(*interactions.c[*LINE, "import_id"], ROW).where(theirs, interactions.c.import_id.is_not(None))
        return read_frame(session, query.where(interactions.c.added_by.not_in(changes_after(self._view)), *more))

    def originals_of(
        self, session: Session, source: GenerationRow, imports: Sequence[ImportRow], whose: Customers = EVERYONE
    ) -> pl.DataFrame:
        periods = sorted({period for each in imports for period in each.periods})
        theirs = is_among(session, interactions.c.import_id, [each.id for each in imports])
        return self.originals(session, source, periods, whose, theirs)

    def _unfinished(self) -> Select[int]:
        return select(ImportRow.id).filter_by(dataset_id=self.dataset.id, table_name="interactions", shown_at=None)

    def _numbered(self, lines: pl.DataFrame) -> pl.DataFrame:
        first, self._rows_made = self.id * 2**32 + self._rows_made, self._rows_made + lines.height
        return as_lines(lines).with_columns(row=pl.int_range(pl.len(), dtype=pl.Int64) + first)

    def _periods_near(self, session: Session, new: pl.DataFrame) -> list[int]:
        """The periods that may hold the same purchases: those of the same times, or of the same order numbers."""
        known = by_id(session, GenerationRow, self.generation.id).periods
        near = set(new.select(period_of(self.dataset.kind).unique()).to_series())
        if others := {int(period): span for period, span in known.items() if span and int(period) not in near}:
            serials = new.select(pl.col("order").drop_nulls().unique()).select(SERIAL).to_series()
            near |= {period for period, span in others.items() if serials.is_between(span[0], span[1]).any()}
        return [period for period in near if str(period) in known]

    def _counting(self, session: Session, touched: pl.DataFrame, periods: list[int]) -> pl.DataFrame:
        if not periods:
            return NO_LINES
        theirs = stored_in(session, self.generation.id, periods, _customers(touched))
        lines = read_frame(session, select(*interactions.c[*LINE], ROW).where(theirs, counts_in(self._view)))
        return lines.join(touched, on=PAIR, how="semi") if lines.height else lines

    def _edit(self, before: pl.DataFrame, after: pl.DataFrame, new: pl.DataFrame | None = None) -> Edit:
        """From the lines that count before and after. `new` are the originals to store, whether or not they count."""
        period, row = period_of(self.dataset.kind), pl.col("row")
        counted = row.is_in(after["row"].implode())
        written = pl.concat([before["row"], *([] if new is None else [new["row"]])])
        copies = self._numbered(after.filter(~row.is_in(written.implode()).fill_null(False)))
        added = [copies.select(*COLUMNS, period)]
        if new is not None:
            places = pl.when(counted).then(period).otherwise(shelf(period))
            added.append(new.select(*COLUMNS, "import_id", period=places))
        rows = pl.concat(added, how="diagonal").with_columns(
            generation_id=self.generation.id, added_by=self.id, line=(row % 2**32).cast(pl.Int32)
        )
        return Edit(rows.drop("row").sort("period", *PAIR, "line"), before.filter(~counted))

    def write(self, session: Session, edit: Edit) -> None:
        """The caller holds the dataset's lock."""
        self._note_periods(session, edit.periods)
        insert_frame(session, interactions, edit.added)
        self.tallies.count(counting := edit.added.filter(pl.col("period") >= UNDATED), 1)
        self.growth += counting.height - edit.removed.height
        if edit.removed.height:
            periods = edit.removed.select(period_of(self.dataset.kind).unique()).to_series()
            theirs = stored_in(session, self.generation.id, periods, _customers(edit.removed))
            # A mark of a change that has finished stays. One of a change that is still writing is redone by it.
            free = or_(interactions.c.removed_by.is_(None), interactions.c.removed_by.in_(self._unfinished()))
            marked = update(interactions).where(theirs, free, is_among(session, ROW, edit.removed["row"].to_list()))
            session.execute(marked.values(removed_by=self.id))
            self.tallies.count(edit.removed, -1)
            self._removed.append(edit.removed["row"])

    def _note_periods(self, session: Session, spans: pl.DataFrame) -> None:
        generation = by_id(session, GenerationRow, self.generation.id)
        periods = dict(generation.periods)
        for period, *span in spans.iter_rows():
            serials = [each for each in (*span, *(periods.get(str(period)) or ())) if each is not None]
            periods[str(period)] = [min(serials), max(serials)] if serials else None
            self.periods.add(period)
        generation.periods = periods
        session.flush()

    def catch_up(self, session: Session, source: GenerationRow) -> None:
        """Merge again what was posted to `source` while this change was written. The caller holds the lock."""
        meanwhile = select(ImportRow).filter_by(dataset_id=self.dataset.id, table_name="interactions")
        posts = session.scalars(meanwhile.where(ImportRow.shown_at > self._begun_at)).all()
        touched = self.originals_of(session, source, posts)
        if touched.is_empty():
            return
        if source.id != self.generation.id:
            self.write(session, self.shelve(touched))
        periods = periods_of(by_id(session, GenerationRow, self.generation.id))
        theirs = stored_in(session, self.generation.id, periods, _customers(touched))
        by_posts = is_among(session, interactions.c.removed_by, [post.id for post in posts])
        removed = read_frame(session, select(*interactions.c[*LINE], ROW).where(theirs, by_posts))
        counted_twice = removed.filter(pl.col("row").is_in(pl.concat(self._removed).implode()))
        self.tallies.count(counted_twice, 1)
        self.write(session, self.replay(session, touched))

    def finish(self, session: Session, dataset: DatasetRow) -> None:
        """Make the change count. `dataset` is locked."""
        row, generation = by_id(session, ImportRow, self.id), by_id(session, GenerationRow, self.generation.id)
        row.shown_at, row.token, row.periods = raise_revision(dataset), None, sorted(self.periods)
        self.tallies.save(session, generation.id)
        if self.undoes:
            undone = by_id(session, ImportRow, self.undoes)
            for each in session.scalars(
                select(ImportRow).filter_by(dataset_id=dataset.id, table_name=BUYERS, shown_at=undone.shown_at)
            ).all():
                hide(each, row.shown_at)
                refresh_editions(session, dataset)
            hide(undone, row.shown_at)
            generation.columns = columns_of(session, TableView.current(dataset).condition)
        else:
            generation.columns = list(dict.fromkeys([*generation.columns, *row.extra_columns]))


def hide(undone: ImportRow, revision: int) -> None:
    undone.hidden_at, undone.idempotency_key = revision, None
    undone.sweep_after = time.time() + HIDDEN_GRACE_SECONDS


def _customers(lines: pl.DataFrame) -> list[int]:
    return lines["customer_key"].unique().sort().to_list()
