"""Who gets a piece: one person an address, the best customers that the budget allows, less the control groups."""

import hashlib
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import polars as pl

from app.engine.types import Ints, Mask
from app.errors import BadInput
from app.services.campaigns.selection import require_attribute, selected
from app.services.campaigns.settings import CampaignSettings, Holdout, ShopRules
from app.services.datasets.postal import has_street, households_of
from app.services.datasets.snapshot import Snapshot

Arm = Literal["targeted", "single-flyer", "no-flyer"]


@dataclass(frozen=True)
class Audience:
    arms: pl.Series  # per user; null for one who is left out
    addressees: Ints  # per user: who gets their household's piece
    unaddressed: Mask  # who is left out only for want of an address
    notes: list[str]

    def pieces(self, *arms: Arm) -> Mask:
        """The addressees in these arms."""
        return self.arms.is_in(arms).fill_null(False).to_numpy() & (self.addressees == np.arange(len(self.arms)))


def choose_audience(
    snapshot: Snapshot, settings: CampaignSettings, starts: date | None, earlier: pl.DataFrame | None = None
) -> Audience:
    """`earlier` has each user's `arm` in an edition that is revised, and whether they were an `addressee` in it."""
    rules, holdout = settings.rules, settings.holdout
    allowed, notes = _allowed(snapshot, rules)
    unaddressed = _unaddressed(snapshot, allowed)
    if unaddressed.any():
        notes.append(f"Not mailed, since they have no address: {unaddressed.sum():,}.")
    allowed &= ~unaddressed
    kept = (
        earlier
        if earlier is not None
        else pl.DataFrame(schema={"arm": pl.String, "addressee": pl.Boolean}).clear(len(allowed))
    )
    addressees = _addressees(snapshot, rules.household, allowed, kept["addressee"].fill_null(False))
    units = np.flatnonzero(allowed & (addressees == np.arange(len(allowed))))
    if shared := int(allowed.sum()) - len(units):
        notes.append(f"Customers who share their household's piece: {shared:,}.")
    if rules.max_pieces and len(units) > rules.max_pieces:
        worth = np.bincount(addressees, snapshot.spend(), len(allowed))[units]
        units = units[
            np.lexsort((-snapshot.line_counts[units], -worth, kept["arm"].gather(units).is_null().to_numpy()))
        ]
    salt = f"{settings.seed}" if starts is None or holdout.standing else f"{settings.seed}:{starts}"
    if earlier is None:
        arms = _drawn(snapshot.users.ids.gather(units), holdout, salt, rules)
    else:
        arms = kept["arm"].gather(units).fill_null(_by_share(snapshot.users.ids.gather(units), holdout, salt))
        arms = arms.filter((arms != "no-flyer").cum_sum() <= (rules.max_pieces or len(arms)))
    if len(arms) < len(units):
        notes.append(f"Left out for the budget of {rules.max_pieces:,} pieces: {len(units) - len(arms):,}.")
    of_units = (
        pl.Series("arm", dtype=pl.String)
        .clear(len(allowed))
        .scatter(np.sort(units[: len(arms)]), arms.gather(units[: len(arms)].argsort()))
    )
    return Audience(of_units.gather(addressees).set(pl.Series(~allowed), None), addressees, unaddressed, notes)


def _allowed(snapshot: Snapshot, rules: ShopRules) -> tuple[Mask, list[str]]:
    meets = selected(snapshot.users, rules.customers, "customers")
    if not meets.any():
        raise BadInput("No customer meets rules.customers, so there is nobody to mail.")
    refusals = meets & snapshot.refusals(rules.not_about_post)
    why = "A column of consent that does not cover post can be named in rules.not_about_post."
    if not (meets & ~refusals).any():
        raise BadInput(f"Every customer who meets the rules has refused marketing. {why}")
    allowed, notes = meets & ~refusals, []
    if refusals.any():
        notes.append(f"Not mailed, since they have refused marketing: {refusals.sum():,}. {why}")
    return allowed, notes


def _unaddressed(snapshot: Snapshot, allowed: Mask) -> Mask:
    """Nobody, while no address is known."""
    streets = has_street(snapshot.users.attributes)
    if streets is None or not streets.any():
        return np.zeros_like(allowed)
    if not streets.filter(allowed).any():
        raise BadInput("No customer who may be mailed has an address. Import their addresses.")
    return allowed & ~streets.to_numpy()


def _addressees(snapshot: Snapshot, columns: list[str], allowed: Mask, was_addressee: pl.Series) -> Ints:
    """At each address, the one who may be mailed and buys most. Someone with no street lives alone."""
    if not columns:
        return np.arange(len(allowed))
    people = pl.DataFrame(
        {
            "address": households_of({name: require_attribute(snapshot.users, name, "customers") for name in columns}),
            "rank": pl.select(
                pl.struct(allowed=pl.Series(allowed), was=was_addressee, lines=pl.Series(snapshot.line_counts))
            ).to_series(),
        }
    ).with_row_index()
    first = pl.col("index").sort_by("rank", "index", descending=[True, False]).first().over("address")
    return (
        people.select(pl.when(pl.col("address").is_not_null()).then(first).otherwise("index"))
        .to_series()
        .to_numpy()
        .astype(np.int64)
    )


def _draws(ids: pl.Series, salt: str) -> Ints:
    """By a hash of the id, so that an arm is reproducible, and hardly changes when customers come and go."""
    return np.frombuffer(
        b"".join(hashlib.blake2s(f"{salt}:{id}".encode(), digest_size=8).digest() for id in ids), ">u8"
    )


def _drawn(ids: pl.Series, holdout: Holdout, salt: str, rules: ShopRules) -> pl.Series:
    """The arms of as many of the first as fill the budget. The control groups are the two ends of a random ranking."""
    count, none = len(ids), round(holdout.no_flyer * len(ids))
    if rules.max_pieces and count - none > rules.max_pieces:
        count = min(count, round(rules.max_pieces / (1 - holdout.no_flyer)))
        none = count - rules.max_pieces
    arms, single = pl.repeat("targeted", count, eager=True), round(holdout.single_flyer * count)
    if holdout.single_flyer and single < rules.min_run:
        raise BadInput(
            f"These rules cannot all hold: holdout.single_flyer is {single} of {count} customers, "
            f"and the minimum run is {rules.min_run}."
        )
    if none + single >= count:
        raise BadInput(f"The hold-outs take all {count} customers. Make them smaller.")
    if not none + single:
        return arms
    ranked = np.argsort(_draws(ids.head(count), salt), kind="stable")
    return arms.scatter(np.sort(ranked[:none]), "no-flyer").scatter(np.sort(ranked[count - single :]), "single-flyer")


def _by_share(ids: pl.Series, holdout: Holdout, salt: str) -> pl.Series:
    draws = _draws(ids, salt) / 2.0**64
    arms = np.select(
        [draws < holdout.no_flyer, draws >= 1 - holdout.single_flyer], ["no-flyer", "single-flyer"], "targeted"
    )
    return pl.Series(arms)
