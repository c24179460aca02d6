"""A campaign's settings: its size, method, rules, hold-outs and print layout."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from app.engine.methods.registry import METHODS, STRATEGIES
from app.formats.write.flyers import PrintSettings
from app.services.common.fields import BadField, Count, Day, Id, Name, Number, Seed, Strict
from app.services.jobs.schedules import Schedule

if TYPE_CHECKING:
    MethodName = str
    StrategyName = str
else:
    MethodName, StrategyName = Literal[*METHODS], Literal[*STRATEGIES]

DEFAULT_METHOD = "best-response"
LONGEST_DAYS = 366
Groups = Annotated[int, Field(ge=1, le=5000)]
FlyerSize = Annotated[int, Field(ge=1, le=500, description="How many items a flyer holds.")]
ItemCount = Annotated[int, Field(ge=0, le=500)]


class Condition(Strict):
    """Letter case is ignored. With several values (`Comedy|Drama`), any one of them counts."""

    attribute: Name = Field(examples=["in_stock"])
    one_of: list[Id] | None = Field(None, examples=[["yes"]])
    none_of: list[Id] | None = None
    at_least: Number | date | None = None
    at_most: Number | date | None = None

    @model_validator(mode="after")
    def _has_a_test(self) -> Self:
        if all(test is None for test in (self.one_of, self.none_of, self.at_least, self.at_most)):
            raise ValueError("a condition needs one_of, none_of, at_least or at_most")
        return self

    def __str__(self) -> str:
        tests = {"is": self.one_of, "is not": self.none_of, "is at least": self.at_least, "is at most": self.at_most}
        said = (
            f"{test} {' or '.join(value[:5]) if isinstance(value, list) else value}"
            for test, value in tests.items()
            if value is not None
        )
        return f"{self.attribute} {' and '.join(said)}"


class Selection(Strict):
    """Those that are in `only` (if given), are not in `exclude`, and meet every condition."""

    only: list[Id] | None = None
    exclude: list[Id] = []
    where: list[Condition] = []


class Limit(Strict):
    attribute: Name = Field("category", examples=["category"])
    value: Id | None = Field(None, description="Without it, the limit holds for each value of the attribute.")
    least: ItemCount = 0
    most: ItemCount | None = Field(None, examples=[3])

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not self.least and self.most is None:
            raise ValueError("a limit needs a least or a most number")
        return self


class Never(Strict):
    """Customers who meet all these conditions never get items that meet all those."""

    customers: list[Condition] = Field(min_length=1)
    items: list[Condition] = Field(min_length=1)

    @property
    def name(self) -> str:
        items, customers = (" and ".join(map(str, each)) for each in (self.items, self.customers))
        return f"never items whose {items}, for customers whose {customers}"


class Stocked(Strict):
    customers: Name = Field(description="The attribute that names a customer's store.", examples=["store"])
    items: Name = Field(description="The attribute that lists an item's stores, parted by bars.", examples=["stores"])


class Reach(Strict):
    item: Id
    at_least: Count = Field(description="Pieces.")

    @property
    def name(self) -> str:
        return f"item {self.item!r} must reach at least {self.at_least:,} pieces"


class Section(Strict):
    attribute: Name = "category"
    value: Id
    count: int = Field(ge=1, le=500)


class ShopRules(Strict):
    items: Selection = Field(Selection(), description="Which items may appear.")
    customers: Selection = Field(Selection(), description="Who is mailed.")
    not_about_post: list[Name] = Field(
        [], description="Columns of consent that do not cover post, so that a refusal in them leaves nobody out."
    )
    pinned: list[Id] = Field([], description="Items on every flyer.")
    limits: list[Limit] = Field([], max_length=200)
    offers_only: bool = Field(False, description="Only items with an offer that covers the edition's days.")
    never: list[Never] = Field([], max_length=20)
    stocked: Stocked | None = Field(None, description="An item that a customer's store lacks is worth nothing to them.")
    reach: list[Reach] = Field([], max_length=200)
    sections: list[Section] = Field([], max_length=50, description="They fill the first ranks, in their order.")
    household: list[Name] = Field([], max_length=10, description="The columns of an address. Each gets one piece.")
    max_pieces: Count | None = Field(None, description="Mail only so many: those who are expected to spend most.")
    cap_similar_titles: bool = True
    dormant_days: Count | None = Field(90, description="Leave out items unsold for this long at the end of the data.")
    merchandise: list[Id] = Field([], description="Items to allow back that were taken for postage or fees.")
    hit_weight: Name | None = Field(None, description="A numeric item attribute, such as margin: what a hit is worth.")
    count_repeats: bool = Field(True, description="Whether an item that the customer already buys is a hit.")
    min_run: Count = Field(1, description="The smallest print run.")
    most_repeated: ItemCount | None = Field(
        None, description="How many items a customer may get again from the last mailing."
    )

    @property
    def named_items(self) -> set[str]:
        """The items that a rule asks for by id. Defaults such as `dormant_days` do not keep these out."""
        return {*self.pinned, *self.merchandise, *(self.items.only or []), *(each.item for each in self.reach)}


class Holdout(Strict):
    """Random shares of the mailed customers, against which a mailing's effect is measured."""

    no_flyer: float = Field(0, ge=0, le=0.5)
    single_flyer: float = Field(
        0, ge=0, le=0.5, description="They get the one best flyer, which counts toward `groups`."
    )
    standing: bool = Field(False, description="Keep the same people out of every mailing, even if editions have dates.")


class Dates(Strict):
    starts: Day | None = Field(None, description="The first day on which the flyer is valid.", examples=[None])
    ends: Day | None = Field(None, description="The last.", examples=[None])

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if (self.starts is None) != (self.ends is None):
            raise ValueError("give both the first and the last day, or neither")
        if self.starts and self.ends and not 0 <= (self.ends - self.starts).days < LONGEST_DAYS:
            raise ValueError("the last day must be on or after the first, and within a year of it")
        return self


class Timing(Strict):
    """The dates of an edition that is built with none, such as a scheduled one."""

    lead_days: int = Field(
        ge=0, le=366, description="Between the data's last day and the flyer's first.", examples=[28]
    )
    length_days: int = Field(ge=1, le=366, examples=[14])


class Costs(Strict):
    per_piece: Number = Field(0, ge=0, description="Print and postage.", examples=[0.6])
    per_version: Number = Field(0, ge=0, description="Plates, set-up and design.", examples=[150])
    margin: Number = Field(gt=0, le=1, description="The share of sales that the shop keeps.", examples=[0.3])

    def of(self, pieces: int, versions: int) -> float:
        return pieces * self.per_piece + versions * self.per_version


class CampaignSettings(Strict):
    dataset: Id = Field(examples=["shop"])
    groups: Groups = Field(description="How many different flyers can be printed.", examples=[8])
    flyer_size: FlyerSize = 12
    method: MethodName = DEFAULT_METHOD
    strategy: StrategyName = Field("average", description="How a rating method joins its members' ratings.")
    seed: Seed = 0
    rules: ShopRules = ShopRules()
    holdout: Holdout = Holdout()
    dates: Dates | None = Field(
        None, description="For a build that is asked for with none. A scheduled one follows `timing`.", examples=[None]
    )
    timing: Timing | None = None
    costs: Costs | None = None
    item_attributes: list[Name] = Field(
        ["title", "price", "was_price", "category", "image"],
        description="What a flyer's answer and the printer's files show.",
    )
    customer_attributes: list[Name] = Field(
        [], description="Columns that the mailing list carries besides names and addresses.", examples=[[]]
    )
    print: PrintSettings = PrintSettings()
    schedule: Schedule | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.holdout.single_flyer and self.groups < 2:
            raise ValueError("`holdout.single_flyer` takes one of the flyers, so `groups` must be at least 2")
        if self.method == DEFAULT_METHOD and self.strategy != "average":
            raise ValueError(f"`strategy` is for the rating methods. With {DEFAULT_METHOD}, leave it at average")
        if self.method != DEFAULT_METHOD and (self.rules.never or self.rules.stocked or self.rules.reach):
            raise ValueError(f"`method` must be {DEFAULT_METHOD} for rules.never, rules.stocked and rules.reach")
        return self


def check_consistent(settings: CampaignSettings) -> None:
    """Refuse what no data could satisfy. It is no validator, since earlier releases stored such settings."""
    rules, size = settings.rules, settings.flyer_size
    places = {
        "rules.pinned": len(set(rules.pinned)),
        "rules.sections": sum(each.count for each in rules.sections),
        **{f"rules.limits.{at}": each.least for at, each in enumerate(rules.limits)},
    }
    for path, count in places.items():
        if count > size:
            raise BadField(path, f"This takes {count} places, but a flyer has only {size}. Ask for fewer.")
    for at, limit in enumerate(rules.limits):
        if limit.most is not None and limit.least > limit.most:
            advice = "Lower the first, or raise the second."
            raise BadField(
                f"rules.limits.{at}", f"No flyer has at least {limit.least} and at most {limit.most}. {advice}"
            )
