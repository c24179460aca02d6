"""A generated grocer: a catalogue, households with tastes and habits, half a year of receipts, and a tasting panel."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from app.engine.types import Mask
from app.formats.read.options import TableName

# Each product with its price in pence.
SHELVES = {
    "Bakery": "Sourdough loaf 320, Seeded bagels 185, Butter croissants 240, Rye bread 210, Cinnamon buns 260, "
    "Wholemeal pitta 95, Crumpets 90, Olive focaccia 275, Brioche rolls 195, Lemon drizzle cake 350",
    "Fruit and veg": "Gala apples 190, Bananas 105, Blueberries 265, Ripe avocados 185, Vine tomatoes 175, "
    "Baby spinach 140, New potatoes 125, Chestnut mushrooms 135, Tenderstem broccoli 215, Clementines 160",
    "Dairy": "Whole milk 155, Greek yoghurt 210, Mature cheddar 395, Salted butter 245, Free-range eggs 285, "
    "Halloumi 275, Parmesan wedge 450, Double cream 150, Mozzarella 125, Kefir 220",
    "Meat and fish": "Chicken thighs 475, Salmon fillets 595, Beef mince 425, Smoked bacon 310, Pork sausages 350, "
    "King prawns 495, Sirloin steak 795, Cod loins 640, Lamb chops 725, Chorizo ring 295",
    "Plant-based": "Oat drink 175, Smoked tofu 250, Falafel 235, Houmous 140, Tempeh 295, "
    "Bean burgers 280, Red lentils 165, Cashew spread 375, Jackfruit pieces 210, Coconut dessert 195",
    "Pantry": "Basmati rice 240, Bronze-cut penne 160, Passata 85, Olive oil 695, Chickpeas 70, "
    "Porridge oats 135, Wildflower honey 395, Peanut butter 265, Soy sauce 180, Tikka paste 220",
    "Snacks": "Sea salt crisps 175, Dark chocolate 220, Roasted almonds 295, Shortbread 190, Popcorn 130, "
    "Tortilla chips 155, Fruit gums 115, Cereal bars 210, Pretzels 140, Vanilla ice cream 425",
    "Drinks": "Ground coffee 475, Breakfast tea 285, Orange juice 245, Sparkling water 80, Ginger beer 165, "
    "Elderflower cordial 325, Cola 195, Green tea 230, Hot chocolate 340, Tonic water 150",
    "Wine and beer": "Rioja reserva 1150, Sauvignon blanc 895, Prosecco 950, Pale ale 625, Pilsner 550, "
    "Dry cider 495, Malbec 975, London gin 2100, Stout 575, Provence rosé 1250",
    "Baby": "Nappies 695, Baby wipes 125, Follow-on milk 1150, Fruit purée pouches 340, Rice cakes 110, "
    "Bubble bath 225, Teething rusks 165, Barrier cream 375, Toddler pasta meal 195, Cotton pads 140",
    "Pets": "Dog kibble 1250, Cat pouches 525, Clumping litter 595, Dental chews 350, Training treats 225, "
    "Wild bird seed 395, Puppy pads 650, Catnip mouse 275, Meadow hay 325, Waste bags 180",
    "Household": "Laundry liquid 595, Dishwasher tablets 750, Kitchen roll 295, Washing-up liquid 160, Bin liners 240, "
    "Toilet tissue 525, Surface spray 195, Baking paper 175, Hand soap 150, AA batteries 475",
}
RANGES = {"Everyday": 0.75, "Classic": 1.0, "Finest": 1.45}  # and what each does to the price
HOUSEHOLDS = [
    ("Baby", "Dairy", "Household"),
    ("Plant-based", "Fruit and veg", "Pantry"),
    ("Wine and beer", "Meat and fish", "Dairy"),
    ("Pets", "Household", "Drinks"),
    ("Snacks", "Drinks", "Bakery"),
    ("Meat and fish", "Fruit and veg", "Bakery"),
]
LAST_DAY = datetime(2026, 6, 28)
DAYS, RESPONSE_DAYS = 182, 28


def generate_shop(customers: int = 3000, seed: int = 0) -> dict[TableName, pl.DataFrame]:
    rng = np.random.default_rng(seed)
    items = _catalogue(rng)
    users = pl.DataFrame(
        {
            "user": [f"C{number:06}" for number in range(1, customers + 1)],
            "store": rng.choice(["High Street", "Riverside", "Station", "Online"], customers),
            "loyalty_tier": rng.choice(["standard", "silver", "gold"], customers, p=[0.6, 0.3, 0.1]),
        }
    )
    return {"interactions": _receipts(rng, users["user"], items), "items": items, "users": users}


def _catalogue(rng: np.random.Generator) -> pl.DataFrame:
    products = [
        (category, *entry.rpartition(" ")[::2]) for category, shelf in SHELVES.items() for entry in shelf.split(", ")
    ]
    rows = [
        (f"{name}, {brand}", f"{round(int(pence) * factor / 5) * 0.05:.2f}", category, brand)
        for category, name, pence in products
        for brand, factor in RANGES.items()
    ]
    table = pl.DataFrame(rows, ["title", "price", "category", "brand"], orient="row")
    return table.select(
        pl.int_range(10001, 10001 + pl.len()).cast(pl.String).alias("item"),
        pl.all(),
        margin=(pl.col("price").cast(float) * rng.uniform(0.1, 0.4, table.height)).round(2),
        in_stock=rng.choice(["yes", "no"], table.height, p=[0.95, 0.05]),
    )


def _receipts(rng: np.random.Generator, users: pl.Series, items: pl.DataFrame) -> pl.DataFrame:
    """A household leans to three categories and one range, and has favourites of its own."""
    leanings = _leanings(items)
    ranges = np.array([(items["brand"] == brand).to_numpy() for brand in RANGES])
    appetite = rng.lognormal(0, 0.7, items.height) * rng.gamma(0.5, size=(len(users), items.height))
    appetite *= 1 + 7 * leanings[rng.integers(len(leanings), size=len(users))]
    appetite *= 1 + 4 * ranges[rng.integers(len(ranges), size=len(users))]
    shoppers = np.repeat(np.arange(len(users)), 1 + rng.poisson(rng.gamma(2, 4, len(users))))
    minutes = rng.integers(DAYS, size=len(shoppers)) * 1440 + rng.integers(4 * 60, 16 * 60, size=len(shoppers))
    visit = np.repeat(np.arange(len(shoppers)), 1 + rng.poisson(5, len(shoppers)))
    # Each user's cumulative shares lie between their number and the next, so one search draws every line.
    ladder = np.cumsum(appetite / appetite.sum(axis=1, keepdims=True))
    bought = np.searchsorted(ladder, shoppers[visit] + rng.random(len(visit))) % items.height
    lines = pl.DataFrame(
        {
            "user": users[shoppers[visit]],
            "item": items["item"][bought],
            "quantity": rng.geometric(0.7, len(visit)),
            "timestamp": np.datetime64(LAST_DAY, "ms") - minutes[visit].astype("timedelta64[m]"),
            "price": items["price"][bought],
        }
    )
    return lines.sort("timestamp", maintain_order=True)


def generate_offers(items: pl.DataFrame, seed: int = 0) -> pl.DataFrame:
    """For the last weeks of the receipts and for as many after them: half the items each time, at 10 to 30% off."""
    rng, length = np.random.default_rng(seed), timedelta(RESPONSE_DAYS)
    return pl.concat(
        items.select(
            "item",
            price=((pl.col("price").cast(float) * rng.uniform(0.7, 0.9, items.height) * 20).round() / 20).round(2),
            starts=starts,
            ends=starts + length - timedelta(1),
        ).filter(rng.random(items.height) < 0.5)
        for starts in (LAST_DAY.date() - length, LAST_DAY.date())
    )


def generate_response(rng: np.random.Generator, members: list[str], chances: dict[str, float]) -> pl.DataFrame:
    """A planted effect of one flyer: each member buys more of each of its items, with that item's chance."""
    member, item = np.nonzero(rng.random((len(members), len(chances))) < list(chances.values()))
    times = np.datetime64(LAST_DAY, "ms") - (12 + 24 * rng.integers(RESPONSE_DAYS, size=len(member))).astype("m8[h]")
    items = pl.Series(list(chances))
    return pl.DataFrame({"user": pl.Series(members)[member], "item": items[item], "quantity": 4, "timestamp": times})


def generate_panel(tasters: int = 240, seed: int = 0) -> dict[TableName, pl.DataFrame]:
    """Ratings from 1 to 5 of the middle range, which follow an item's quality and a household's leanings."""
    rng = np.random.default_rng(seed)
    items = _catalogue(rng).filter(brand="Classic").select("item", "title", "price", "category")
    household = rng.integers(len(HOUSEHOLDS), size=tasters)
    users = pl.DataFrame(
        {"user": [f"T{number:03}" for number in range(1, tasters + 1)], "aisle": [HOUSEHOLDS[h][0] for h in household]}
    )
    leans = _leanings(items)[household]
    liking = 2.7 + 1.5 * leans + rng.normal(0, 0.4, items.height) + rng.normal(0, 0.3, (tasters, 1))
    stars = np.rint(rng.normal(liking, 0.4)).clip(1, 5).astype(int)
    user, item = np.nonzero(rng.random(leans.shape) < 0.1 + 0.2 * leans)
    ratings = pl.DataFrame({"user": users["user"][user], "item": items["item"][item], "rating": stars[user, item]})
    return {"interactions": ratings, "items": items, "users": users}


def _leanings(items: pl.DataFrame) -> Mask:
    """(kinds of household, items)."""
    return np.array([items["category"].is_in(kind).to_numpy() for kind in HOUSEHOLDS])
