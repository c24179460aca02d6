"""Generated data for the service's tests."""

from functools import cache

import numpy as np
import polars as pl

from app.cli.demo.generated_shop import generate_shop


def ratings(users=60, items=30, seed=0):
    """User u likes item i when they are equal modulo 3."""
    rng = np.random.default_rng(seed)
    user, item = np.argwhere(rng.random((users, items)) < 0.5).T
    rating = np.where(user % 3 == item % 3, rng.integers(4, 6, len(user)), rng.integers(1, 3, len(user)))
    return pl.DataFrame({"user": user, "item": item, "rating": rating}).with_columns(
        pl.format("u{}", "user").alias("user"), pl.format("i{}", "item").alias("item")
    )


@cache
def shop(customers=300):
    return generate_shop(customers)


def items_of(flyer):
    return [entry["item"] for entry in flyer["items"]]


def where(attribute, **test):
    return {"where": [{"attribute": attribute} | test]}
