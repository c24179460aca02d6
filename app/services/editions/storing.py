"""Turn a plan into an edition's rows and files. Nobody sees them until the build job publishes it."""

import secrets
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import insert

from app.engine.grouping.describe import GroupDescription, describe_groups, map_groups
from app.engine.grouping.labels import carry_over
from app.engine.methods.best_response.sampled import SampledPlan
from app.engine.plan import UNKNOWN, PlanRequest
from app.engine.types import Floats, Ints
from app.errors import BadInput, NotFound
from app.services.campaigns.audience import Audience
from app.services.campaigns.mailing import Mailing
from app.services.campaigns.sections import Sections
from app.services.campaigns.settings import CampaignSettings
from app.services.datasets.vocabulary import Vocabulary
from app.services.datasets.zones import zone_of
from app.services.editions.editions import EditionSummary, ReachResult, version_codes
from app.services.editions.files import EditionFiles, rounded, stored_items
from app.services.editions.revision import Revision
from app.services.editions.spending import Spending
from app.services.jobs.context import Interrupted, JobContext
from app.storage.bulk import BATCH_ROWS, insert_frame
from app.storage.tables import CampaignRow, Document, EditionRow, FlyerRow, members


@dataclass(frozen=True)
class Build:
    settings: CampaignSettings
    mailing: Mailing
    audience: Audience
    request: PlanRequest
    planned: SampledPlan
    spending: Spending | None
    notes: list[str]
    follows: int | None
    earlier_groups: pl.Series  # per user: the numbers that groups should keep
    revised: EditionRow | None
    revision: Revision | None


@dataclass(frozen=True)
class _Groups:
    """A plan's groups, followed by the single-flyer arm if there is one."""

    indices: Ints  # per addressee: a row of the arrays below. UNKNOWN for any other user
    numbers: list[int]  # per group: what it is called
    flyers: Ints
    scores: Floats
    predictions: Floats


def _groups(build: Build) -> _Groups:
    plan, ties = build.planned.plan, build.request.rules.ties
    indices, flyers, scores, predictions = plan.groups, plan.flyers, plan.group_scores, plan.group_predictions
    if (single := build.audience.pieces("single-flyer")).any():
        if ties and not (allowed := ties.allows(plan.single_flyer[None])[ties.kinds[single], 0]).all():
            name = build.request.rules.bar_names[ties.kinds[single][allowed.argmin()]]
            raise BadInput(f"These rules cannot all hold: holdout.single_flyer needs one flyer for all; {name}.")
        everyone = np.average(predictions, axis=0, weights=np.bincount(indices[indices != UNKNOWN]))
        indices = np.where(single, len(flyers), indices)
        flyers, scores = np.vstack([flyers, plan.single_flyer]), np.vstack([scores, plan.single_scores])
        predictions = np.vstack([predictions, everyone.astype(predictions.dtype)])
    numbers = carry_over(indices, len(flyers), build.earlier_groups.fill_null(UNKNOWN).to_numpy())
    if build.revision:
        flyers = np.array(list(map(build.revision.in_earlier_order, numbers, flyers, strict=True)))
    sections = Sections(build.mailing.snapshot.items, build.settings.rules.sections)
    return _Groups(indices, numbers, np.array([sections.arranged(each) for each in flyers]), scores, predictions)


def _summary(context: JobContext, build: Build, groups: _Groups) -> EditionSummary:
    plan, snapshot, rules = build.planned.plan, build.mailing.snapshot, build.request.rules
    sizes, notes = np.bincount(groups.indices[groups.indices != UNKNOWN]), [*plan.notes, *build.notes]
    costs = {
        each.item: cost * sizes[: len(plan.flyers)].sum()
        for each, cost in zip(rules.reach, plan.reach_costs, strict=False)
    }
    paid_for = [(each, snapshot.items.indices([each.item])[0]) for each in build.settings.rules.reach]
    if plan.expected_hits is not None and plan.hits_range is None:
        notes.append("There is too little dated history to say how far the expected hits may miss.")
    if build.revision:
        flyers = dict(zip(groups.numbers, groups.flyers, strict=True))
        notes += build.revision.changes(snapshot.items, flyers, _member_rows(build, groups)["group"])
    return EditionSummary(
        method=build.settings.method,
        groups=len(groups.numbers),
        starts=build.mailing.starts,
        ends=build.mailing.ends,
        revises=build.revised.number if build.revised else None,
        follows=build.follows,
        notes=notes,
        non_merchandise=snapshot.non_merchandise,
        data_until=snapshot.data_until and snapshot.data_until.replace(tzinfo=zone_of(context.dataset)),
        heeds_consent=True,
        spend_noise=build.spending.noise if build.spending else None,
        expected_hits=plan.expected_hits,
        expected_hits_range=plan.hits_range and tuple(np.multiply(plan.hits_range, plan.expected_hits or 0)),
        single_flyer_hits=plan.single_flyer_hits,
        calibrated=plan.calibrated,
        reach=[
            ReachResult(
                **dict(each), pieces=sizes[(groups.flyers == item).any(axis=1)].sum(), hits_lost=costs.get(item)
            )
            for each, item in paid_for
        ],
    )


def store(context: JobContext, campaign: CampaignRow, build: Build) -> EditionRow:
    groups, plan, items, rules = _groups(build), build.planned.plan, build.mailing.snapshot.items, build.request.rules
    edition = EditionRow(
        campaign_id=campaign.id,
        uid=secrets.token_hex(16),
        token=context.token,
        dataset_revision=context.revision,
        settings=build.settings.model_dump(mode="json"),
        summary=_summary(context, build, groups).model_dump(mode="json"),
        fallback_group=groups.numbers[plan.fallback],
        confirmed_prices=build.revised.confirmed_prices if build.revised else None,
        created_at=time.time(),
    )
    flyers = _flyer_rows(items, build.planned, groups)
    with context.write() as session:
        session.add(edition)
        session.flush()
        session.execute(insert(FlyerRow).values(edition_id=edition.id), flyers)
    weights = np.ones(len(items)) if rules.hit_weights is None else rules.hit_weights
    arrays = {"scores": groups.scores, "predictions": groups.predictions, "weights": weights}
    files = EditionFiles(context.backend.files, edition)
    files.save(items, arrays, rules.quotas, plan.model)
    rows = _member_rows(build, groups).with_columns(edition_id=edition.id)
    try:
        for piece in rows.sort("customer_key").iter_slices(BATCH_ROWS):
            with context.write() as session:
                insert_frame(session, members, piece)
    except Interrupted, NotFound:  # the row may have been pruned while the files were written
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


def _member_rows(build: Build, groups: _Groups) -> pl.DataFrame:
    numbers = pl.Series([*groups.numbers, None], dtype=pl.Int32)  # UNKNOWN is -1, so it picks the null
    arms, addressees, key = build.audience.arms, build.audience.addressees, pl.col("key")
    return build.mailing.snapshot.users.table.select(
        customer_key=key,
        user_index=pl.int_range(pl.len()),
        group=numbers.gather(groups.indices[addressees]).set(arms.is_null(), None),
        arm=arms,
        fallback=(pl.Series(~build.planned.placed[addressees]) & arms.eq_missing("targeted"))
        | pl.Series(build.audience.unaddressed),
        addressee_key=pl.when(key.gather(addressees) != key).then(key.gather(addressees)),
        expected_spend=pl.Series(build.spending.expected) if build.spending else pl.lit(None, pl.Float64),
    )
