"""What is printed, and how it should look."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)

CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029], " ")
PICTURE_ENDING = re.compile(r"\.(jpe?g|png|webp|tiff?|gif|bmp)$", re.IGNORECASE)
LOGO = "logo"
PAGE_SIZES = {  # in millimetres, once trimmed
    "A3": (297, 420),
    "A4": (210, 297),
    "A5": (148, 210),
    "A6": (105, 148),
    "letter": (215.9, 279.4),
    "half-letter": (139.7, 215.9),
    "tabloid": (279.4, 431.8),
}
if TYPE_CHECKING:
    PageName = str
else:
    PageName = Literal[*PAGE_SIZES]

SHORTEST_SIDE, LONGEST_SIDE = 90, 600
Side = Annotated[float, Field(ge=SHORTEST_SIDE, le=LONGEST_SIDE)]
Line = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
Cell = Annotated[Line, Field(min_length=1, max_length=255)]


class PrintSettings(BaseModel):
    """They apply at once, to every edition that is not locked."""

    model_config = ConfigDict(extra="forbid")

    page_size: PageName | tuple[Side, Side] = Field("A4", description="A name, or width and height in millimetres.")
    bleed_mm: float = Field(3, ge=0, le=20)
    crop_marks: bool = False
    profile: Line = Field(
        "", max_length=255, description="The printer's CMYK profile: a file in FLYERKIT_PROFILE_DIR.", examples=[""]
    )
    logo: Line = Field(LOGO, max_length=255, description="The name of one of the dataset's pictures.")
    headline: Line = Field("Picked for you", max_length=80)
    subline: Line = Field("", max_length=120, examples=["In store and online"])
    headings: dict[Cell, Annotated[Line, Field(max_length=60)]] = Field(
        {}, max_length=50, description="By a section's value, which is otherwise its heading.", examples=[{}]
    )
    small_print: Line = Field("", max_length=400, examples=["While stocks last."])
    colour: str = Field("#c8321e", pattern=r"^#[0-9a-fA-F]{6}$", description="Of the masthead and the prices.")
    price_prefix: Line = Field(
        "", max_length=20, description="Printed before each price, with no space added.", examples=["£"]
    )
    price_suffix: Line = Field("", max_length=20, description="Printed after each price, with no space added.")
    font: Line = Field("Inter", max_length=120, description="Inter, or a family in FLYERKIT_FONT_DIR.")
    back: bool = Field(False, description="Add a back with a clear panel for the address and postage.")
    back_text: Line = Field("", max_length=300, examples=["Open every day from 8 to 8."])
    return_address: Line = Field("", max_length=160, description="Printed above the address panel.")
    seeds: list[Annotated[dict[Cell, Cell], Field(min_length=1, max_length=30)]] = Field(
        [],
        max_length=50,
        description="Addresses that get a copy of every version, each by the mailing list's columns.",
        examples=[[]],
    )

    @field_validator("page_size", mode="wrap")
    @classmethod
    def _explain_page_size(cls, given: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(given)
        except ValidationError:
            raise ValueError(
                f"Give one of {', '.join(PAGE_SIZES)}, "
                f"or [width, height] with each from {SHORTEST_SIDE} to {LONGEST_SIDE} mm."
            ) from None

    @property
    def trimmed_mm(self) -> tuple[float, float]:
        return PAGE_SIZES[self.page_size] if isinstance(self.page_size, str) else self.page_size

    @property
    def wording(self) -> dict[str, str]:
        """The texts that are printed, by the names that an error calls them."""
        names = ("headline", "subline", "small_print", "price_prefix", "price_suffix", "back_text", "return_address")
        texts = {f"the {name.replace('_', ' ')}": getattr(self, name) for name in names}
        return texts | {f"the heading of {value!r}": heading for value, heading in self.headings.items()}


@dataclass(frozen=True)
class PrintedItem:
    item: str
    title: str
    price: str = ""
    picture: str = ""  # a file name
    attributes: dict[str, str] = field(default_factory=dict)
    was_price: str = ""
    saving: str = ""
    saving_percent: str = ""
    heading: str = ""  # of its section

    @property
    def category(self) -> str:
        """The first, if it has several."""
        return one_line(self.attributes.get("category", "").partition("|")[0])


@dataclass(frozen=True)
class Dates:
    """As the shop's locale writes them. They are empty for an edition with no dates."""

    starts: str = ""
    ends: str = ""
    span: str = ""


@dataclass(frozen=True)
class Flyers:
    versions: dict[str, list[PrintedItem]]  # by code
    settings: PrintSettings = field(default_factory=PrintSettings)
    dates: Dates = Dates()
    logo: str = ""  # a file name


def one_line(text: str) -> str:
    """Line breaks, other control characters and runs of spaces become one space."""
    return " ".join(filter(None, text.translate(CONTROLS).split(" "))).strip()


def tidy_lines(text: str) -> str:
    """`one_line` for each line that is not blank."""
    return "\n".join(filter(None, map(one_line, text.splitlines())))


def base_name(path: str) -> str:
    return unicodedata.normalize("NFC", re.split(r"[/\\]", path)[-1])
