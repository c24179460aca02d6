"""Generated tables with a known structure."""

import numpy as np
import polars as pl

from app.engine.classify.examples import make_examples


def products(rows=120, seed=0):
    """Three kinds of product, each with its own colour and weight, beside a column of noise."""
    rng = np.random.default_rng(seed)
    kinds = np.arange(rows) % 3
    frame = pl.DataFrame(
        {
            "colour": np.array(["red", "green", "blue"])[kinds],
            "weight": (kinds * 10 + rng.normal(size=rows)).round(2).astype(str),
            "shelf": rng.choice(["top", "low", "?"], rows, p=[0.8, 0.1, 0.1]),
        }
    )
    return frame, pl.Series("kind", np.array(["toy", "tool", "tea"])[kinds])


def ratings(users=30, items=12, noise=False):
    """A bare ratings file: 1, 2.5 or 4, by whether the user is generous and the item good. Or pure noise."""
    user, item = np.divmod(np.arange(users * items), items)
    levels = np.random.default_rng(0).integers(3, size=len(user)) if noise else user % 2 + item % 2
    values = (1 + 1.5 * levels).astype(np.float32)
    return make_examples(pl.DataFrame(), pl.Series("rating", values).cast(pl.String), user, item, values)


def tastes(seed, users=200, items=60):
    """Users like the shelf that matches their own, so neither column says anything alone."""
    rng = np.random.default_rng(seed)
    user, item = np.nonzero(rng.random((users, items)) < 0.12)
    frame = pl.DataFrame({"own": user % 4, "shelf": item % 4}).select(
        pl.format("s{}", "own"), pl.format("s{}", "shelf")
    )
    values = (1 + 3 * (user % 4 == item % 4) + rng.choice(3, len(user), p=[0.1, 0.8, 0.1])).astype(np.float32)
    return make_examples(frame, pl.Series("rating", values).cast(pl.String), user, item, values)
