"""What each household of a mailing went on to buy."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import polars as pl
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.engine.evaluation.effect import Difference, compare_arms
from app.engine.types import Kind
from app.errors import Conflict
from app.formats.read.options import MONEY
from app.services.campaigns.audience import Arm
from app.services.datasets import tallies
from app.services.datasets.activity import paid
from app.services.datasets.data_end import data_end, last_day
from app.services.datasets.ids import find_keys
from app.services.datasets.interactions import Interactions
from app.services.datasets.views import TableView
from app.services.datasets.zones import milliseconds_of, zone_of
from app.services.editions.editions import flyers_of, summary_of
from app.services.editions.members import read_arms
from app.services.results.period import Period, span_of
from app.storage.backend import Backend
from app.storage.tables import EditionRow, ImportRow, ItemRow

MOST_UNPRICED = 0.05  # of the lines. With more, spend is unknown
LONGEST_PAUSE = 4  # days
IN_MONEY = ("spend", "advertised_spend")


@dataclass(frozen=True)
class Outcomes:
    edition: int
    since: datetime
    until: datetime
    partial: bool
    has_pause: bool
    versions: int
    pieces_listed: int | None
    drawn: int  # the households in the mailed arms, suppressed ones too
    households: pl.DataFrame  # `key`, `arm`, `customers`, `expected_spend`, and then the measures
    notes: list[str]

    @property
    def measures(self) -> list[str]:
        return self.households.columns[4:]

    @property
    def mailed(self) -> pl.DataFrame:
        return self.households.filter(pl.col("arm") != "no-flyer")

    @property
    def pieces(self) -> int:
        """Those that were paid for. Whoever was left off the list stays in their arm, to keep the arms alike."""
        return self.pieces_listed or self.mailed.height

    @property
    def reached(self) -> int:
        """The households that the effect is multiplied by. Those who opted out after the list left got a piece too."""
        return max(self.mailed.height, min(self.drawn, self.pieces))

    def difference(self, measure: str, treated: list[Arm], control: Arm) -> Difference:
        rows = self.households
        expected = rows["expected_spend"].fill_null(0).to_numpy() if measure in IN_MONEY else None
        arms = rows["arm"].is_in(treated).to_numpy(), (rows["arm"] == control).to_numpy()
        return compare_arms(rows["key"].to_numpy(), rows[measure].to_numpy(), expected, *arms)


def read_outcomes(backend: Backend, edition: EditionRow, period: Period) -> Outcomes:
    dataset, zone, summary = edition.campaign.dataset, zone_of(edition.campaign.dataset), summary_of(edition)
    with backend.db.read() as session:
        drawn, flyers = read_arms(session, edition), session.scalars(flyers_of(edition)).all()
        people = drawn.filter(~pl.col("suppressed"))
        if people["arm"].n_unique() < 2:
            raise Conflict(
                f"Edition {edition.number} held nobody out, so there is nothing to compare. Set a `holdout`."
            )
        since, until = span_of(period, summary, zone)
        advertised = find_keys(session, ItemRow, dataset, {item for each in flyers for item in each.item_ids})
        stored = Interactions.of(session, TableView.current(dataset))
        days = tallies.lines_by_day(session, stored.generation.id)
        data_ends = last_day(days) if days.height else None
        has_later = data_ends and (data_ends > since.astimezone(UTC).date() or _has_news(session, stored, edition))
    during = milliseconds_of(since), milliseconds_of(until or datetime.max.replace(tzinfo=UTC))
    money = stored.present(MONEY) if dataset.kind == "purchases" else []
    lines = pl.concat(stored.slices(backend.db, money, during))
    goes_on = bool(until and data_ends and data_ends > until.astimezone(UTC).date())
    last = data_end(lines["timestamp"])[0] if has_later or summary.starts else None
    if last is None:
        advice = "Those for that period are missing." if goes_on else "Import the later ones."
        raise Conflict(f"The dataset has no {dataset.kind} in the period from {since.date()}. {advice}")
    notes, partial = [], bool(until and not goes_on and last.date() < until.date())
    if until and partial:
        notes.append(f"This is partial: the {dataset.kind} end on {last.date()}, and the period on {until.date()}.")
    until = last.replace(tzinfo=zone) if partial or until is None else until
    if not partial and (partial := bool(summary.ends and until.date() < summary.ends)):
        notes.append(f"This is partial: it ends on {until.date()}, and the flyer is valid until {summary.ends}.")
    lines = lines.filter(pl.col("timestamp") <= until.replace(tzinfo=None)).with_columns(paid=paid(lines))
    if pause := _long_pause(lines["timestamp"], since):
        notes.append(f"There are no {dataset.kind} from {pause[0]} to {pause[1]}. If some are missing, so are sales.")
    lines = lines.join(people.select("key", "customer_key"), on="customer_key")
    if opted_out := drawn.height - people.height:
        notes.append(f"Left out of the averages, since they have asked not to be mailed: {opted_out:,}.")
    has_spend = dataset.kind == "purchases" and _is_priced(lines, notes)
    bought = _measures(lines, dataset.kind, advertised.tolist() if has_spend else None)
    households = people.group_by("key").agg(
        pl.first("arm"), customers=pl.len(), expected_spend=pl.max("expected_spend")
    )
    households = households.join(bought, on="key", how="left").with_columns(pl.col(bought.columns[1:]).fill_null(0))
    versions = len({each.version for each in flyers})
    return Outcomes(
        edition.number,
        since,
        until,
        partial,
        bool(pause),
        versions,
        summary.pieces_listed,
        drawn.filter(pl.col("arm") != "no-flyer")["key"].n_unique(),
        households.sort("key"),
        notes,
    )


def _has_news(session: Session, stored: Interactions, edition: EditionRow) -> bool:
    """Without an import since the build, any later lines are strays."""
    since = select(ImportRow.id).where(stored.view.condition, ImportRow.shown_at > edition.dataset_revision)
    return bool(session.scalar(select(since.exists())))


def _long_pause(timestamps: pl.Series, since: datetime) -> tuple[date, date] | None:
    """The first and last of the most days in a row that have no line, if that is longer than a holiday weekend."""
    days = [since.date() - timedelta(1), *timestamps.dt.date().unique().sort()]
    before, after = max(pairwise(days), key=lambda pair: pair[1] - pair[0])
    return (before + timedelta(1), after - timedelta(1)) if (after - before).days - 1 > LONGEST_PAUSE else None


def _is_priced(lines: pl.DataFrame, notes: list[str]) -> bool:
    unpriced = lines["paid"].null_count() if lines["paid"].abs().sum() else lines.height
    counts = f"{unpriced:,} of the period's {lines.height:,} lines have no price or amount"
    if unpriced >= MOST_UNPRICED * lines.height:
        notes.append(f"Spend is unknown: {counts}.")
        return False
    notes += [f"{counts}, and add nothing to spend."] * bool(unpriced)
    return True


def _measures(lines: pl.DataFrame, kind: Kind, advertised: list[int] | None) -> pl.DataFrame:
    """A row for each household that has lines. Returns count against spend."""
    bought = pl.col("item_key").filter((pl.col("value") > 0) | (kind == "ratings"))
    measures = {"bought": bought.len() > 0, "items": bought.n_unique()}
    if advertised is not None:
        measures["spend"] = pl.sum("paid")
        measures["advertised_spend"] = pl.col("paid").filter(pl.col("item_key").is_in(advertised)).sum()
    return lines.group_by("key").agg(**measures).cast(dict.fromkeys(measures, pl.Float64))
