"""What an edition's flyers show: their items with prices, savings, pictures and headings, the dates and the logo."""

import re
from dataclasses import replace
from datetime import date
from itertools import zip_longest

from babel import Locale
from babel.dates import format_date, format_interval

from app.formats.money import SIGN, home_of, parse_price
from app.formats.write.flyers import Dates, Flyers, PrintedItem
from app.services.campaigns.campaigns import settings_of
from app.services.editions.editions import summary_of
from app.services.editions.flyers import title_of
from app.services.printing.order import PrintOrder
from app.storage.tables import DatasetRow, StoredItem


def artwork_of(order: PrintOrder) -> Flyers:
    """Groups that share a version may rank its items differently. The first group's order is printed."""
    layout, summary = order.settings.print, summary_of(order.edition)
    sections = settings_of(order.edition).rules.sections  # those that the flyers were built with
    headings = [layout.headings.get(each.value, each.value) for each in sections for _ in range(each.count)]
    printed = {id: _printed(order, item) for id, item in order.items.items()}
    versions = {
        code: [
            replace(printed[id], heading=heading) if heading else printed[id]
            for id, heading in zip_longest(flyers[0].item_ids, headings)
        ]
        for code, flyers in order.versions.items()
    }
    dates = _dates(order.edition.campaign.dataset, summary.starts, summary.ends)
    return Flyers(versions, layout, dates, order.logo.print_name if order.logo else "")


def _dates(dataset: DatasetRow, starts: date | None, ends: date | None) -> Dates:
    if not starts or not ends:
        return Dates()
    locale = Locale.parse(dataset.locale or (home_of(dataset.currency) if dataset.currency else "en_001"))
    first, last = (format_date(each, "long", locale) for each in (starts, ends))
    return Dates(first, last, first if starts == ends else format_interval(starts, ends, "yMMMMd", locale=locale))


def _printed(order: PrintOrder, item: StoredItem) -> PrintedItem:
    shown, picture = item["printed"] if order.prints_price(item) else {}, order.pictures.get(item["item"])
    attributes, listed = item["attributes"] | shown, order.settings.item_attributes
    printed = PrintedItem(
        item=item["item"],
        title=title_of(item),
        price=shown.get("price", ""),
        picture=picture.print_name if picture else "",
        attributes={name: attributes[name] for name in listed if name in attributes},
    )
    if "was_price" not in shown or "was_price" not in listed:
        return printed
    saving, percent = _saving(order, item)
    return replace(printed, was_price=shown["was_price"], saving=saving, saving_percent=percent)


def _saving(order: PrintOrder, item: StoredItem) -> tuple[str, str]:
    """As money, and as a percentage that is rounded down, so that it never claims too much. Wording has none."""
    prices = order.catalogue.prices
    texts = (item["attributes"][name] for name in ("price", "was_price"))
    now, was = (parse_price(text, "." if text.replace(".", "").isdigit() else prices.decimal) for text in texts)
    if not now or not was or was.value <= now.value or len({now.sign, was.sign} - {""}) > 1:
        return "", ""
    saved, layout = was.value - now.value, order.settings.print
    percent = int(100 * saved / was.value)
    written = f"{now.sign or was.sign}{saved}".replace(".", prices.decimal)
    money = prices.shown(written, _sign_in(layout.price_prefix).lstrip(), _sign_in(layout.price_suffix).rstrip())
    return money, f"{percent}%" if percent else ""


def _sign_in(words: str) -> str:
    """The currency sign, with the spaces around it. Words such as `from` are true of a price, but not of a saving."""
    signs: list[str] = re.findall(rf"\s*(?<!\w)(?:{SIGN})(?!\w)\s*", words)
    return next((sign for sign in signs if parse_price(f"1{sign}")), "")
