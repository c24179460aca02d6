"""Mailings on two years of Online Retail: seasons, the budget, every rule at once, and the intervals of effects."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from app.engine.evaluation.effect import compare_arms
from app.services.editions.editions import find_edition
from app.services.results.outcomes import read_outcomes
from app.services.results.period import Period
from benchmarks.measuring import service, stopwatch
from benchmarks.public import SIZE, two_years

DATA_ENDS = [date(2010, 12, 1), date(2010, 12, 15), *(date(2011, month, 1) for month in range(1, 11))]
LEAD, LENGTH, DRAWS = 28, 30, 500
PAID = pl.col("quantity") * pl.col("price")


def _days(starts):
    return {"starts": str(starts), "ends": str(starts + timedelta(LENGTH - 1))}


def _during(lines, starts):
    return lines.filter(pl.col("timestamp").is_between(starts, starts + timedelta(LENGTH), closed="left"))


def _build(api, dataset, body, **settings):
    campaign = api.campaign(dataset, **{"groups": 20, "flyer_size": SIZE} | settings)
    return campaign, api.result(api.call("POST", f"{campaign}/editions", body))


def seasons(data):
    lines = two_years(data).filter(pl.col("quantity") > 0, pl.col("item").str.contains(r"^\d"))
    with service() as running:
        api = running.api
        for end in DATA_ENDS:
            known, starts = lines.filter(pl.col("timestamp") < end), end + timedelta(LEAD)
            dataset, later, figures = api.dataset("purchases", known), _during(lines, starts), {"data_ends": str(end)}
            for name, body in (("undated", None), ("dated", _days(starts))):
                campaign, edition = _build(api, dataset, body)
                got = api.table(f"{campaign}/mailing-list.csv").join(api.table(f"{campaign}/flyers.csv"), on="group")
                figures[name] = got.join(later, on=["user", "item"], how="semi").height / known["user"].n_unique()
            low, high = edition["expected_hits_range"]
            campaign, _ = _build(api, dataset, body, rules={"max_pieces": round(0.3 * known["user"].n_unique())})
            picked = api.table(f"{campaign}/mailing-list.csv")["user"]
            year = known.filter(pl.col("timestamp") >= end - timedelta(365)).group_by("user").agg(spend=PAID.sum())
            spend = later.join(known, on="user", how="semi").select("user", spend=PAID)
            yield (
                figures
                | {"expected": edition["expected_hits"], "low": low, "high": high}
                | {
                    name: spend.filter(pl.col("user").is_in(users.implode()))["spend"].sum() / spend["spend"].sum()
                    for name, users in (("budget", picked), ("last_year", year.top_k(len(picked), by="spend")["user"]))
                }
            )


def every_rule(data):
    """Stores, departments, flags and addresses are generated."""
    lines, number = two_years(data), pl.int_range(pl.len())
    users = lines.select(pl.col("user").unique().sort()).with_columns(
        store=number % 5, flagged=number % 7 == 0, street=pl.format("{} Mill Lane", number * 9 // 10)
    )
    items = lines.select(pl.col("item").unique().sort()).with_columns(
        category=pl.format("c{}", number % 12),
        stores=pl.when(number % 3 == 0).then(pl.lit("0|1")).otherwise(pl.lit("0|1|2|3|4")),
    )
    rules = {
        "offers_only": True,
        "never": [
            {
                "customers": [{"attribute": "flagged", "one_of": ["true"]}],
                "items": [{"attribute": "category", "one_of": ["c0"]}],
            }
        ],
        "stocked": {"customers": "store", "items": "stores"},
        "reach": [{"item": item, "at_least": 800} for item in items.filter(category="c4")["item"][100:103]],
        "sections": [{"value": "c2", "count": 3}, {"value": "c6", "count": 2}],
        "household": ["street"],
        "max_pieces": 4000,
        "min_run": 50,
    }
    everything = {"rules": rules, "holdout": {"no_flyer": 0.1}, "timing": {"lead_days": LEAD, "length_days": LENGTH}}
    with service() as running:
        offers = items.select("item", price=1).gather_every(2)
        dataset = running.api.dataset("purchases", lines, users=users, items=items, offers=offers)
        for name, settings in [("none", {}), ("all", everything)] * 3:
            with stopwatch() as time:
                _build(running.api, dataset, None, **settings)
            yield {"rules": name, "seconds": time.seconds}


def intervals(data):
    """Nobody was mailed, so the true effect is zero. The planted one is a fifth more spend."""
    rng, periods = np.random.default_rng(0), []
    with service() as running:
        dataset, backend = running.api.dataset("purchases", two_years(data)), running.backend()
        for starts in (date(2010, 6, 1), date(2010, 10, 1), *(date(2011, month, 1) for month in (2, 4, 6, 8, 10, 11))):
            campaign, _ = _build(running.api, dataset, _days(starts), groups=2, holdout={"no_flyer": 0.1})
            with backend.db.read() as session:
                edition = find_edition(session, campaign.rpartition("/")[2], 1)
            periods.append(read_outcomes(backend, edition, Period()).households)
    for share in (0.02, 0.05, 0.1, 0.2, 0.5):
        draws = pl.DataFrame([_draw(rng, each, share) for each in periods for _ in range(DRAWS)]).drop_nulls()
        means = draws.mean().row(0, named=True)
        yield {
            "control": share,
            "intervals": draws.height,
            "hold_zero": means["holds"],
            "hold_zero_unadjusted": means["plain_holds"],
            "narrower_by": 1 - means["width"] / means["plain_width"],
            "planted_recovered": means["found"] / means["planted"],
        }


def _draw(rng, households, share):
    units, spend, expected = (households[name].to_numpy() for name in ("key", "spend", "expected_spend"))
    mailed = rng.permutation(len(units)) >= share * len(units)
    found, plain, lifted = (
        compare_arms(units, values, known, mailed, ~mailed)
        for values, known in ((spend, expected), (spend, None), (spend * (1 + 0.2 * mailed), expected))
    )
    figures = {"found": lifted.mean - found.mean, "planted": 0.2 * spend.mean()}
    for name, interval in (("", found.interval), ("plain_", plain.interval)):
        figures[f"{name}holds"] = interval and bool(interval[0] < 0 < interval[1])
        figures[f"{name}width"] = interval and interval[1] - interval[0]
    return figures
