import numpy as np
import pytest

from app.engine.grouping.describe import describe_groups, map_groups
from app.engine.grouping.families import title_families
from app.engine.grouping.fill import fill_flyers
from app.engine.history import History
from app.engine.plan import UNKNOWN
from tests.engine.histories import planted

COLOURS = ["red", "green", "pink", "ivory", "blue"]
OTHERS = ["Teapot", "Doormat", "Candle", "Mug", "Bunting", "Apron", "Lantern", "Mirror", "Cushion", "Jug", None, ""]


@pytest.mark.parametrize("kind", ["ratings", "purchases"])
def test_groups_are_described_by_their_planted_taste(kind):
    groups = np.where(np.arange(240) < 210, np.arange(240) % 3, UNKNOWN)
    categories = {name: np.arange(taste, 60, 3) for taste, name in enumerate(["tea", "toys", "tools"])}
    descriptions = describe_groups(planted(kind), groups, groups.max() + 1, categories | {"empty": np.array([], int)})
    for taste, (name, described) in enumerate(zip(categories, descriptions, strict=True)):
        assert described.size == 70
        assert [trait.key % 3 for trait in described.items] == [taste] * 5
        assert [trait.key for trait in described.categories] == [name]
        assert described.categories[0].lift == pytest.approx(3, abs=0.4)


def test_one_user_buying_often_does_not_mark_a_group():
    users, items = np.array([0] * 9 + [1, 2, 3, 4, 5, 6]), np.array([0] * 9 + [1, 1, 1, 2, 2, 2])
    history = History("purchases", 7, 3, users, items, np.ones(15, np.float32))
    (trait,) = describe_groups(history, np.array([0, 0, 0, 0, 1, 1, 1]), 2, {})[0].items
    assert (trait.key, trait.lift, trait.share) == (1, pytest.approx(7 / 4), 0.75)


def test_the_map_puts_like_tastes_together():
    points = map_groups(np.array([[5, 1, 1, 2], [1, 5, 1, 2], [3.1, 1, 1, 1.5], [1, 1, 5, 2]]))
    assert np.linalg.norm(points[2] - points[0]) < 0.1 < np.linalg.norm(points[1] - points[0])
    assert np.abs(points).max() == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (3, 1), (3, 5)])
def test_groups_that_do_not_differ_sit_at_the_centre(shape):
    assert map_groups(np.ones(shape)).tolist() == [[0, 0]] * shape[0]


@pytest.mark.parametrize(
    ("family", "allowed"),
    [
        ([f"ALARM CLOCK {colour.upper()}" for colour in COLOURS], 2),
        (["Red alarm clock", "Alarm clock, green", "alarm clock 12 cm", "Blue Alarm-Clock"], 2),
        ([f"Стеклянная ваза {size} см" for size in range(5)], 2),
        (
            [
                "Bag for pegs",
                *(f"{use} bag" for use in ["Jumbo", "Lunch", "Gift", "Wash", "Tote", "Shoe", "Bread", "Peg", "Sports"]),
            ],
            8,
        ),
        (["The Sting (1973)", "The Birds (1963)", "The Fly (1986)", "The Kid (1921)", "The Piano (1993)"], 5),
    ],
)
def test_a_flyer_takes_only_so_many_of_a_family(family, allowed):
    titles = family + OTHERS
    quotas = title_families(titles)
    flyer = fill_flyers(-np.arange(float(len(titles)))[None], 12, quotas)[0]
    assert (flyer < len(family)).sum() == allowed
    assert all(quota.optional for quota in quotas)


def test_what_the_whole_shop_has_in_common_is_not_capped():
    assert title_families([f"Acme product {number}" for number in range(100)]) == []
    assert title_families([None, None]) == []
