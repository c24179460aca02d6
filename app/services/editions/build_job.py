"""The edition job: read one revision, plan the flyers, store them unseen, and go live in one step."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import Connection, insert, select, update

from app.engine.grouping.describe import GroupDescription, describe_groups, map_groups
from app.engine.grouping.labels import carry_over
from app.engine.methods.registry import build_plan
from app.engine.plan import UNKNOWN, Plan, PlanRequest, Rules
from app.engine.types import Floats, Ints, within
from app.errors import BadInput
from app.services.campaigns.audience import draw_arms
from app.services.campaigns.campaigns import without_customers
from app.services.campaigns.rules import translate
from app.services.campaigns.settings import CampaignSettings
from app.services.common.records import by_id, erased_since, find
from app.services.datasets.rows import View
from app.services.datasets.snapshot import Snapshot, load_snapshot
from app.services.datasets.vocabulary import Vocabulary
from app.services.editions.editions import (
    EditionSummary,
    change_print_runs,
    forget_members,
    is_live_locked,
    version_codes,
)
from app.services.editions.files import EditionFiles, entries, rounded
from app.services.editions.sharding import score_together
from app.services.editions.swaps import swap_out_sold_out
from app.services.jobs.context import Run
from app.services.jobs.schedules import inputs_digest
from app.storage.bulk import BATCH_ROWS, insert_frame, read_frame
from app.storage.database import Record
from app.storage.tables import campaigns, customers, editions, flyers, members


@dataclass(frozen=True)
class Printing:
    """A plan's groups, and after them the single-flyer arm if there is one."""

    arms: pl.Series  # per user
    groups: Ints  # per user
    labels: list[int]
    flyers: Ints
    scores: Floats
    predictions: Floats


def build_edition(run: Run) -> None:
    with run.backend.db.read() as connection:
        campaign = find(connection, campaigns, run.job.subject)
    settings = CampaignSettings(**campaign.settings)
    snapshot = read_dataset(run, campaign, settings)
    rules, notes = rules_of(run, campaign, settings, snapshot, campaign.sold_out)
    assert rules.mailed is not None
    arms = draw_arms(snapshot.users.ids, rules.mailed, settings)
    targeted = replace(rules, mailed=arms.eq_missing("targeted").to_numpy())
    groups = settings.groups - bool(settings.holdout.single_flyer)
    request = PlanRequest(
        groups, settings.flyer_size, settings.strategy, targeted, settings.seed, partial(score_together, run)
    )
    plan = build_plan(snapshot.history, settings.method, request, within(run.progress, 0.1, 0.9))
    plan = replace(plan, notes=(*plan.notes, *notes, *([snapshot.strays.note] if snapshot.strays else [])))
    run.progress(0.9, "storing the edition")
    printing = _printing(plan, arms, _old_labels(run, campaign, snapshot))
    edition = _store(run, campaign, snapshot, rules, plan, printing)
    with run.write() as connection:
        run.succeed(connection, _publish(run, connection, campaign, edition))


def read_dataset(run: Run, campaign: Record, settings: CampaignSettings, backdated: bool = False) -> Snapshot:
    run.progress(0, "reading the dataset")
    if campaign.dataset_id != run.dataset.id:
        raise BadInput(f"Campaign {campaign.name!r} has been made anew on another dataset since this job was queued.")
    snapshot = load_snapshot(run.backend, View(run.dataset, run.job.revision), settings.rules.named_items, backdated)
    if not len(snapshot.history.users):
        raise BadInput(
            f"Dataset {run.dataset.name!r} is empty: it has no {run.dataset.kind} to learn from. Import some."
        )
    return snapshot


def rules_of(
    run: Run, campaign: Record, settings: CampaignSettings, snapshot: Snapshot, sold_out: Sequence[str] = ()
) -> tuple[Rules, list[str]]:
    with run.backend.db.read() as connection:
        return translate(snapshot, settings, _last_mailed(connection, campaign), sold_out)


def _last_mailed(connection: Connection, campaign: Record) -> dict[int, list[str]]:
    """The flyers of the newest edition whose mailing list was exported, or else of the live one."""
    exported = select(editions.c.id).where(editions.c.campaign_id == campaign.id, editions.c.exported_at.is_not(None))
    last = connection.scalar(exported.order_by(editions.c.number.desc()).limit(1)) or campaign.live_edition_id
    found = connection.execute(select(flyers).where(flyers.c.edition_id == last).order_by(flyers.c.label))
    return {flyer.label: [entry["item"] for entry in flyer.entries] for flyer in found}


def _old_labels(run: Run, campaign: Record, snapshot: Snapshot) -> Ints:
    live = select(members.c.customer_id, members.c.label).where(members.c.edition_id == campaign.live_edition_id)
    with run.backend.db.read() as connection:
        old = read_frame(connection, live)
    now = snapshot.users.table.join(old, left_on="number", right_on="customer_id", how="left", maintain_order="left")
    return now["label"].fill_null(UNKNOWN).to_numpy()


def _printing(plan: Plan, arms: pl.Series, old_labels: Ints) -> Printing:
    groups, sheets, scores, predictions = plan.groups, plan.flyers, plan.group_scores, plan.group_predictions
    single = arms.eq_missing("single-flyer").to_numpy()
    if single.any():
        everyone = np.average(predictions, axis=0, weights=np.bincount(groups[groups != UNKNOWN]))
        groups = np.where(single, len(sheets), groups)
        sheets, scores = np.vstack([sheets, plan.single_flyer]), np.vstack([scores, plan.single_scores])
        predictions = np.vstack([predictions, everyone.astype(predictions.dtype)])
    return Printing(arms, groups, carry_over(groups, len(sheets), old_labels), sheets, scores, predictions)


def _store(run: Run, campaign: Record, snapshot: Snapshot, rules: Rules, plan: Plan, printing: Printing) -> Record:
    sheets = _flyer_rows(snapshot, printing, len(plan.flyers))
    summary = EditionSummary(
        method=campaign.settings["method"],
        groups=len(sheets),
        notes=list(plan.notes),
        non_merchandise=snapshot.non_merchandise,
        data_until=snapshot.data_until and snapshot.data_until.replace(tzinfo=UTC),
        expected_hits=plan.expected_hits,
        single_flyer_hits=plan.single_flyer_hits,
        calibrated=plan.calibrated,
    )
    new = insert(editions).values(
        campaign_id=campaign.id,
        uid=secrets.token_hex(16),
        token=run.job.token,
        dataset_revision=run.job.revision,
        settings=campaign.settings,
        summary=summary.model_dump(mode="json"),
        fallback_group=printing.labels[plan.fallback],
        created_at=time.time(),
    )
    with run.write() as connection:
        edition = connection.execute(new.returning(editions)).one()
        connection.execute(insert(flyers), [sheet | {"edition_id": edition.id} for sheet in sheets])
    weights = np.ones(len(snapshot.items)) if rules.hit_weights is None else rules.hit_weights
    arrays = {"scores": printing.scores, "predictions": printing.predictions, "weights": weights}
    EditionFiles(run.backend.files, edition.uid, summary.method).save(snapshot.items, arrays, rules.quotas, plan.model)
    for piece in _member_rows(snapshot, printing).with_columns(edition_id=edition.id).iter_slices(BATCH_ROWS):
        with run.write() as connection:
            insert_frame(connection, members, piece)
    return edition


def _flyer_rows(snapshot: Snapshot, printing: Printing, n_targeted: int) -> list[dict[str, Any]]:
    items = snapshot.items
    categories = items.by_value("category") if "category" in items.attributes else {}
    profiles = describe_groups(snapshot.history, printing.groups, categories)
    places = map_groups(printing.scores)
    sizes = np.bincount(printing.groups[printing.groups != UNKNOWN])
    versions = version_codes(dict(zip(printing.labels, printing.flyers.tolist(), strict=True)))
    return [
        {
            "label": label,
            "position": group,
            "arm": "targeted" if group < n_targeted else "single-flyer",
            "version": versions[label],
            "print_run": int(sizes[group]),
            "entries": entries(items, printing.flyers[group], printing.scores[group]),
            "profile": _profile(items, profiles[group], places[group]),
        }
        for group, label in enumerate(printing.labels)
    ]


def _profile(items: Vocabulary, description: GroupDescription, place: Floats) -> dict[str, Any]:
    titles = items.attributes.get("title", items.ids.clear(len(items)))
    return {
        "distinctive_items": [
            {"item": items.ids[trait.key], "title": titles[trait.key], "lift": rounded(trait.lift)}
            for trait in description.items
        ],
        "distinctive_categories": [
            {"category": trait.key, "lift": rounded(trait.lift)} for trait in description.categories
        ],
        "place": [rounded(coordinate) for coordinate in place],
    }


def _member_rows(snapshot: Snapshot, printing: Printing) -> pl.DataFrame:
    no_history = ~snapshot.history.users_with_entries()
    labels = pl.Series([*printing.labels, None], dtype=pl.Int32)  # UNKNOWN, being -1, picks the null
    rows = snapshot.users.table.select(
        customer_id="number",
        position=pl.int_range(pl.len()),
        label=labels.gather(printing.groups),
        arm=printing.arms,
        fallback=pl.Series(no_history) & printing.arms.eq_missing("targeted"),
    )
    return rows.sort("customer_id")


def _publish(run: Run, connection: Connection, campaign: Record, edition: Record) -> dict[str, Any]:
    then, campaign = campaign, by_id(connection, campaigns, campaign.id)
    built_from = inputs_digest(run.job.revision, edition.settings) if campaign.sold_out == then.sold_out else None
    number, live = campaign.editions_made + 1, not is_live_locked(connection, campaign)
    changes = {"editions_made": number, "built_from": built_from}
    changes |= {"live_edition_id": edition.id} if live else {}
    connection.execute(update(campaigns).where(campaigns.c.id == campaign.id).values(changes))
    connection.execute(update(editions).where(editions.c.id == edition.id).values(number=number, token=None))
    _catch_up(run, connection, campaign, edition)
    return {"campaign": campaign.name, "edition": number, "live": live, **edition.summary}


def _catch_up(run: Run, connection: Connection, campaign: Record, edition: Record) -> None:
    """Apply the suppressions, erasures and swaps that came while the edition was built."""
    suppressed = (customers.c.dataset_id == run.dataset.id) & customers.c.suppressed_at.is_not(None)
    change_print_runs(connection, editions.c.id == edition.id, select(customers.c.id).where(suppressed), -1)
    if erased := erased_since(connection, run.dataset.id, run.job.revision):
        lifted = [customer.id for customer in erased if customer.suppressed_at is None]
        change_print_runs(connection, editions.c.id == edition.id, lifted, -1)
        forget_members(run.backend, connection, edition, [customer.id for customer in erased])
        settings = without_customers(edition.settings, run.dataset, {customer.digest for customer in erased})
        connection.execute(update(editions).where(editions.c.id == edition.id).values(settings=settings))
    swap_out_sold_out(run.backend, connection, campaign, edition)
