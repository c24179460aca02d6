"""A campaign's settings: its size, method, rules, hold-outs and print layout."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from app.engine.methods.registry import METHODS, STRATEGIES
from app.formats.write.flyers import PrintSettings
from app.services.common.fields import Count, Id, Name, Number, Seed, Strict
from app.services.jobs.schedules import Schedule

if TYPE_CHECKING:
    MethodName = str
    StrategyName = str
else:
    MethodName, StrategyName = Literal[*METHODS], Literal[*STRATEGIES]

DEFAULT_METHOD = "best-response"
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
            raise ValueError("a limit needs least or most")
        return self


class ShopRules(Strict):
    items: Selection = Field(Selection(), description="Which items may appear.")
    customers: Selection = Field(Selection(), description="Who is mailed.")
    not_about_post: list[Name] = Field(
        [], description="Columns of consent that do not cover post, so that a refusal in them leaves nobody out."
    )
    pinned: list[Id] = Field([], description="Items on every flyer.")
    limits: list[Limit] = Field([], max_length=200)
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
        return {*self.pinned, *self.merchandise, *(self.items.only or [])}


class Holdout(Strict):
    """Random shares of the mailed customers, against which a mailing's effect is measured."""

    no_flyer: float = Field(0, ge=0, le=0.5)
    single_flyer: float = Field(
        0, ge=0, le=0.5, description="They get the one best flyer, which counts toward `groups`."
    )


class CampaignSettings(Strict):
    dataset: Id = Field(examples=["shop"])
    groups: Groups = Field(description="How many different flyers can be printed.", examples=[8])
    flyer_size: FlyerSize = 12
    method: MethodName = DEFAULT_METHOD
    strategy: StrategyName = Field("average", description="How a rating method joins its members' ratings.")
    seed: Seed = 0
    rules: ShopRules = ShopRules()
    holdout: Holdout = Holdout()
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
            raise ValueError("holdout.single_flyer takes one of the flyers, so groups must be at least 2")
        if self.method == DEFAULT_METHOD and self.strategy != "average":
            raise ValueError(f"strategy is for the rating methods; {DEFAULT_METHOD} adds up its members' chances")
        return self
