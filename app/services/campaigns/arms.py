"""Who is in which arm: targeted, or in one of the control groups that a mailing is measured against."""

import hashlib
from typing import Literal

import numpy as np
import polars as pl

from app.engine.types import Mask
from app.errors import BadInput
from app.services.campaigns.settings import CampaignSettings

Arm = Literal["targeted", "single-flyer", "no-flyer"]


def draw_arms(ids: pl.Series, mailed: Mask, settings: CampaignSettings) -> pl.Series:
    """Each customer's arm, or null where the rules leave them out.

    Customers are ranked by a hash of the seed and their id, and the two hold-outs are the two ends of that ranking.
    So an arm is reproducible, and hardly changes when customers come and go.
    """
    arms = pl.repeat("targeted", len(ids), eager=True).alias("arm").scatter(np.flatnonzero(~mailed), None)
    holdout, eligible = settings.holdout, np.flatnonzero(mailed)
    if not (holdout.no_flyer or holdout.single_flyer):
        return arms
    draws = b"".join(hashlib.blake2s(f"{settings.seed}:{id}".encode(), digest_size=8).digest() for id in ids[eligible])
    ranked = eligible[np.argsort(np.frombuffer(draws, ">u8"), kind="stable")]
    none, single = (round(share * len(ranked)) for share in (holdout.no_flyer, holdout.single_flyer))
    if holdout.single_flyer and single < settings.rules.min_run:
        raise BadInput(
            f"These rules cannot all hold: holdout.single_flyer is {single} of {len(ranked)} customers, "
            f"and the minimum run is {settings.rules.min_run}."
        )
    if none + single >= len(ranked):
        raise BadInput(f"The hold-outs take all {len(ranked)} customers. Make them smaller.")
    arms = arms.scatter(np.sort(ranked[:none]), "no-flyer")
    return arms.scatter(np.sort(ranked[len(ranked) - single :]), "single-flyer")
