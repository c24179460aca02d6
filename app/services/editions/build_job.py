"""The edition job: read one revision, plan the flyers, store them, and publish them in one transaction."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import insert, or_, select
from sqlalchemy.orm import Session

from app.engine.grouping.describe import GroupDescription, describe_groups, map_groups
from app.engine.grouping.labels import carry_over
from app.engine.methods.best_response.sampled import SampledPlan
from app.engine.methods.registry import build_plan
from app.engine.plan import UNKNOWN, Plan, PlanRequest, Rules
from app.engine.types import Floats, Ints, Mask, within
from app.errors import BadInput, NotFound
from app.services.campaigns.arms import draw_arms
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.rules import translate
from app.services.campaigns.settings import CampaignSettings
from app.services.common.rows import by_id, find
from app.services.datasets.ids import erased_since
from app.services.datasets.snapshot import Snapshot, load_snapshot
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import Vocabulary
from app.services.datasets.zones import zone_of
from app.services.editions.editions import EditionSummary, is_live_locked, version_codes
from app.services.editions.files import EditionFiles, rounded, stored_items
from app.services.editions.members import change_print_runs, forget_members
from app.services.editions.ranges import Ranges
from app.services.editions.swaps import swap_out_sold_out
from app.services.jobs.context import Interrupted, JobContext
from app.services.jobs.schedules import inputs_digest
from app.storage.bulk import BATCH_ROWS, insert_frame, read_in_pages
from app.storage.tables import CampaignRow, CustomerRow, Document, EditionRow, FlyerRow, members


class EditionResult(EditionSummary):
    campaign: str
    edition: int
    live: bool


@dataclass(frozen=True)
class _Groups:
    """A plan's groups, followed by the single-flyer arm if there is one."""

    arms: pl.Series  # per user
    indices: Ints  # per user: a row of the arrays below
    numbers: list[int]  # per group: what it is called
    flyers: Ints
    scores: Floats
    predictions: Floats


def build_edition(context: JobContext) -> None:
    campaign, settings = read_campaign(context)
    ranges, view = Ranges(context), TableView(context.dataset, context.revision)
    named = settings.rules.named_items
    snapshot = ranges.snapshot(named) if ranges.are_needed else load_snapshot(context.backend, view, named)
    require_lines(context, snapshot)
    rules, notes = rules_of(context, campaign, snapshot, campaign.sold_out)
    assert rules.mailed is not None
    arms = draw_arms(snapshot.users.ids, rules.mailed, settings)
    targeted = replace(rules, mailed=arms.eq_missing("targeted").to_numpy())
    count = settings.groups - bool(settings.holdout.single_flyer)
    request = PlanRequest(count, settings.flyer_size, settings.strategy, targeted, settings.seed)
    planned = ranges.plan(snapshot, request) if ranges.are_needed else _plan_whole(context, snapshot, settings, request)
    notes += [snapshot.strays.note] if snapshot.strays else []
    planned = replace(planned, plan=replace(planned.plan, notes=(*planned.plan.notes, *notes)))
    context.progress(0.9, "storing the edition")
    groups = _groups(planned.plan, arms, _live_groups(context, campaign, snapshot))
    edition = _store(context, campaign, snapshot, rules, planned, groups)
    with context.write() as session:
        context.succeed(session, _publish(context, session, by_id(session, EditionRow, edition.id), campaign.sold_out))
    ranges.delete_files()


def read_campaign(context: JobContext) -> tuple[CampaignRow, CampaignSettings]:
    with context.backend.db.read() as session:
        campaign = find(session, CampaignRow, context.job.subject)
    context.progress(0, "reading the dataset")
    return campaign, settings_of(campaign)


def require_lines(context: JobContext, snapshot: Snapshot) -> None:
    if not snapshot.line_counts.any():
        raise BadInput(
            f"Dataset {context.dataset.name!r} is empty: it has no {snapshot.kind} to learn from. Import some."
        )


def _plan_whole(
    context: JobContext, snapshot: Snapshot, settings: CampaignSettings, request: PlanRequest
) -> SampledPlan:
    history = snapshot.history
    plan = build_plan(history, settings.method, request, within(context.progress, 0.1, 0.9))
    return SampledPlan(plan, np.arange(history.n_users), history, history.users_with_entries())


def rules_of(
    context: JobContext, campaign: CampaignRow, snapshot: Snapshot, sold_out: Sequence[str] = ()
) -> tuple[Rules, list[str]]:
    """The engine's rules, and notes. Repeats count against the last exported edition, or else the live one."""
    exported = select(EditionRow.id).filter_by(campaign_id=campaign.id).where(EditionRow.exported_at.is_not(None))
    with context.backend.db.read() as session:
        last = session.scalar(exported.order_by(EditionRow.number.desc()).limit(1)) or campaign.live_edition_id
        flyers = session.scalars(select(FlyerRow).filter_by(edition_id=last).order_by(FlyerRow.group)).all()
    return translate(snapshot, settings_of(campaign), {flyer.group: flyer.item_ids for flyer in flyers}, sold_out)


def _live_groups(context: JobContext, campaign: CampaignRow, snapshot: Snapshot) -> Ints:
    """Each user's group in the live edition, or UNKNOWN."""
    query = select(members.c.customer_key.label("key"), members.c.group).filter_by(edition_id=campaign.live_edition_id)
    with context.backend.db.read() as session:
        live = read_in_pages(session, query, members.c.customer_key)
    users = snapshot.users.table.join(live, on="key", how="left", maintain_order="left")
    return users["group"].fill_null(UNKNOWN).to_numpy()


def _groups(plan: Plan, arms: pl.Series, live_groups: Ints) -> _Groups:
    indices, flyers, scores, predictions = plan.groups, plan.flyers, plan.group_scores, plan.group_predictions
    single = arms.eq_missing("single-flyer").to_numpy()
    if single.any():
        everyone = np.average(predictions, axis=0, weights=np.bincount(indices[indices != UNKNOWN]))
        indices = np.where(single, len(flyers), indices)
        flyers, scores = np.vstack([flyers, plan.single_flyer]), np.vstack([scores, plan.single_scores])
        predictions = np.vstack([predictions, everyone.astype(predictions.dtype)])
    return _Groups(arms, indices, carry_over(indices, len(flyers), live_groups), flyers, scores, predictions)


def _store(
    context: JobContext, campaign: CampaignRow, snapshot: Snapshot, rules: Rules, planned: SampledPlan, groups: _Groups
) -> EditionRow:
    plan = planned.plan
    summary = EditionSummary(
        method=settings_of(campaign).method,
        groups=len(groups.numbers),
        notes=list(plan.notes),
        non_merchandise=snapshot.non_merchandise,
        data_until=snapshot.data_until and snapshot.data_until.replace(tzinfo=zone_of(context.dataset)),
        heeds_consent=True,
        expected_hits=plan.expected_hits,
        single_flyer_hits=plan.single_flyer_hits,
        calibrated=plan.calibrated,
    )
    edition = EditionRow(
        campaign_id=campaign.id,
        uid=secrets.token_hex(16),
        token=context.token,
        dataset_revision=context.revision,
        settings=campaign.settings,
        summary=summary.model_dump(mode="json"),
        fallback_group=groups.numbers[plan.fallback],
        created_at=time.time(),
    )
    flyers = _flyer_rows(snapshot.items, planned, groups)
    with context.write() as session:
        session.add(edition)
        session.flush()
        session.execute(insert(FlyerRow).values(edition_id=edition.id), flyers)
    weights = np.ones(len(snapshot.items)) if rules.hit_weights is None else rules.hit_weights
    arrays = {"scores": groups.scores, "predictions": groups.predictions, "weights": weights}
    files = EditionFiles(context.backend.files, edition)
    files.save(snapshot.items, arrays, rules.quotas, plan.model)
    try:
        for piece in (
            _member_rows(snapshot, groups, planned.placed).with_columns(edition_id=edition.id).iter_slices(BATCH_ROWS)
        ):
            with context.write() as session:
                insert_frame(session, members, piece)
    except (Interrupted, NotFound):  # the row may have been pruned while the files were written
        files.delete()
        raise
    return edition


def _flyer_rows(items: Vocabulary, planned: SampledPlan, groups: _Groups) -> list[dict[str, Any]]:
    categories = items.by_value("category") if "category" in items.attributes else {}
    descriptions = describe_groups(planned.history, groups.indices[planned.sample], len(groups.numbers), categories)
    places = map_groups(groups.scores)
    sizes = np.bincount(groups.indices[groups.indices != UNKNOWN])
    versions = version_codes(dict(zip(groups.numbers, groups.flyers.tolist(), strict=True)))
    return [
        {
            "group": group,
            "group_index": index,
            "arm": "targeted" if index < len(planned.plan.flyers) else "single-flyer",
            "version": versions[group],
            "print_run": int(sizes[index]),
            "items": stored_items(items, groups.flyers[index], groups.scores[index]),
            "profile": _profile(items, descriptions[index], places[index]),
        }
        for index, group in enumerate(groups.numbers)
    ]


def _profile(items: Vocabulary, description: GroupDescription, place: Floats) -> Document:
    return {
        "distinctive_items": [
            {"item": items.ids[trait.key], "title": items.titles[trait.key], "lift": rounded(trait.lift)}
            for trait in description.items
        ],
        "distinctive_categories": [
            {"category": trait.key, "lift": rounded(trait.lift)} for trait in description.categories
        ],
        "place": [rounded(coordinate) for coordinate in place],
    }


def _member_rows(snapshot: Snapshot, groups: _Groups, placed: Mask) -> pl.DataFrame:
    numbers = pl.Series([*groups.numbers, None], dtype=pl.Int32)  # UNKNOWN is -1, so it picks the null
    rows = snapshot.users.table.select(
        customer_key="key",
        user_index=pl.int_range(pl.len()),
        group=numbers.gather(groups.indices),
        arm=groups.arms,
        fallback=pl.Series(~placed) & groups.arms.eq_missing("targeted"),
    )
    return rows.sort("customer_key")


def _publish(context: JobContext, session: Session, edition: EditionRow, sold_out_then: list[str]) -> EditionResult:
    campaign = edition.campaign
    live = not is_live_locked(session, campaign)
    campaign.editions_made += 1
    edition.number, edition.token = campaign.editions_made, None
    campaign.live_edition_id = edition.id if live else campaign.live_edition_id
    is_current = campaign.sold_out == sold_out_then
    campaign.built_from = inputs_digest(context.revision, edition.settings) if is_current else None
    _catch_up(context, session, edition)
    return EditionResult(**edition.summary, campaign=campaign.name, edition=edition.number, live=live)


def _catch_up(context: JobContext, session: Session, edition: EditionRow) -> None:
    """Apply the suppressions, erasures and swaps that came while the edition was built."""
    dataset = edition.campaign.dataset
    gone = or_(CustomerRow.suppressed_at.is_not(None), CustomerRow.erased_at > context.revision)
    change_print_runs(session, edition, select(CustomerRow.key).filter_by(dataset_id=dataset.id).where(gone), -1)
    if erased := erased_since(session, dataset, context.revision):
        forget_members(context.backend, session, edition, erased)
    swap_out_sold_out(context.backend, session, edition)
