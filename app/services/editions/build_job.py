"""The edition job: read one revision, choose the audience, plan the flyers, store them, and publish."""

from dataclasses import replace

import numpy as np
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from app.engine.methods.best_response.sampled import SampledPlan
from app.engine.methods.registry import build_plan
from app.engine.plan import PlanRequest
from app.engine.types import within
from app.errors import BadInput
from app.services.campaigns.audience import Audience, choose_audience
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.mailing import for_mailing
from app.services.campaigns.rules import check_rules, translate
from app.services.campaigns.settings import CampaignSettings, Dates
from app.services.common.rows import by_id, find
from app.services.datasets.ids import erased_since
from app.services.datasets.snapshot import Snapshot, load_snapshot
from app.services.datasets.views import TableView
from app.services.editions.editions import EditionSummary, find_edition, go_live, is_live_locked, summary_of
from app.services.editions.members import change_print_runs, forget_members
from app.services.editions.ranges import Ranges
from app.services.editions.requests import EditionRequest
from app.services.editions.revision import Revision, check_revisable, members_in
from app.services.editions.spending import expected_spending
from app.services.editions.storing import Build, store
from app.services.editions.swaps import swap_out_sold_out
from app.services.jobs.context import JobContext
from app.services.jobs.schedules import inputs_digest
from app.storage.tables import CampaignRow, CustomerRow, EditionRow, FlyerRow


class EditionResult(EditionSummary):
    campaign: str
    edition: int
    live: bool


def build_edition(context: JobContext) -> None:
    campaign, settings = read_campaign(context)
    asked = EditionRequest(**context.job.arguments)
    revised: EditionRow | None = None
    dates = Dates(starts=asked.starts, ends=asked.ends)
    if asked.revise:
        with context.backend.db.read() as session:
            revised = find_edition(session, campaign.name, asked.revise)
        check_revisable(revised, settings)
        dates = Dates(starts=summary_of(revised).starts, ends=summary_of(revised).ends)
        settings = settings.model_copy(update={"holdout": settings_of(revised).holdout, "timing": None})
    view = TableView(context.dataset, context.revision, before=dates.starts)
    ranges, named = Ranges(context, view), settings.rules.named_items
    snapshot = ranges.snapshot(named) if ranges.are_needed else load_snapshot(context.backend, view, named)
    require_lines(view, snapshot)
    mailing = for_mailing(context.backend, view, snapshot, settings, dates)
    snapshot, notes = mailing.snapshot, [*mailing.notes, *check_rules(mailing.snapshot, settings.rules)]
    revision = None if revised is None else Revision.of(context.backend, revised, snapshot)
    audience = choose_audience(snapshot, settings, mailing.starts, revision.members if revision else None)
    if not revised and (pieces := audience.pieces("targeted", "single-flyer").sum()) < settings.groups:
        too_few = f"There are more groups ({settings.groups:,}) than customers to mail ({pieces:,}). Ask for fewer."
        raise BadInput(" ".join([too_few, *audience.notes]))
    follows = summary_of(revised).follows if revised else last_mailed(context, campaign)
    request, more = translate(snapshot, settings, audience, flyers_in(context, campaign, follows), campaign.sold_out)
    if revision:
        request = replace(request, earlier=revision.earlier(audience.pieces("targeted")))
    planned = (
        ranges.plan(snapshot, audience.addressees, request)
        if ranges.are_needed
        else _plan_whole(context, snapshot, settings, audience, request)
    )
    notes += [*audience.notes, *more, *([snapshot.strays.note] if snapshot.strays else [])]
    context.progress(0.9, "storing the edition")
    earlier = revision.members if revision else members_in(context.backend, campaign.live_edition_id, snapshot)
    is_measured = settings.costs or settings.holdout.no_flyer or settings.holdout.single_flyer
    spending = expected_spending(context.backend.db, view, mailing, audience) if is_measured else None
    build = Build(
        settings, mailing, audience, request, planned, spending, notes, follows, earlier["group"], revised, revision
    )
    edition = store(context, campaign, build)
    with context.write() as session:
        context.succeed(session, _publish(context, session, by_id(session, EditionRow, edition.id), campaign))
    ranges.delete_files()


def read_campaign(context: JobContext) -> tuple[CampaignRow, CampaignSettings]:
    with context.backend.db.read() as session:
        campaign = find(session, CampaignRow, context.job.subject)
    context.progress(0, "reading the dataset")
    return campaign, settings_of(campaign)


def require_lines(view: TableView, snapshot: Snapshot) -> None:
    if not snapshot.line_counts.any():
        when = f" before {view.before}" if view.before else ""
        raise BadInput(
            f"Dataset {view.dataset.name!r} is empty: it has no {snapshot.kind}{when} to learn from. Import some."
        )


def last_mailed(context: JobContext, campaign: CampaignRow) -> int | None:
    """The number of the last edition that was exported, or else of the live one. Repeats count against it."""
    ours = select(EditionRow.number).filter_by(campaign_id=campaign.id).order_by(EditionRow.number.desc())
    with context.backend.db.read() as session:
        exported = session.scalar(ours.where(EditionRow.exported_at.is_not(None)).limit(1))
        return exported or session.scalar(ours.filter_by(id=campaign.live_edition_id))


def flyers_in(context: JobContext, campaign: CampaignRow, number: int | None) -> dict[int, list[str]]:
    query = select(FlyerRow).join(EditionRow).filter_by(campaign_id=campaign.id, number=number or 0)
    with context.backend.db.read() as session:
        return {flyer.group: flyer.item_ids for flyer in session.scalars(query.order_by(FlyerRow.group))}


def _plan_whole(
    context: JobContext, snapshot: Snapshot, settings: CampaignSettings, audience: Audience, request: PlanRequest
) -> SampledPlan:
    history = snapshot.by_household(audience.addressees).history
    plan = build_plan(history, settings.method, request, within(context.progress, 0.1, 0.9))
    return SampledPlan(plan, np.arange(history.n_users), history, history.users_with_entries())


def _publish(context: JobContext, session: Session, edition: EditionRow, campaign_then: CampaignRow) -> EditionResult:
    campaign = edition.campaign
    live = not is_live_locked(session, campaign)
    replaced = session.scalar(select(EditionRow.number).filter_by(id=campaign.live_edition_id))
    edition.summary = edition.summary | {"replaces": replaced}
    campaign.editions_made += 1
    edition.number, edition.token = campaign.editions_made, None
    if live:
        go_live(session, edition)
    is_current = campaign.sold_out == campaign_then.sold_out
    campaign.built_from = inputs_digest(context.revision, campaign_then.settings) if is_current else None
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
