"""Prices: which texts are sums of money, in which currency, and how a locale shows them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from functools import cache

from babel import Locale, UnknownLocaleError
from babel.numbers import format_currency, format_decimal, get_currency_precision, get_currency_symbol, is_currency

SIGN = r"[A-Z]{0,2}[$€£¥₹₩₪₫₱₺₴₦₽฿]|[A-Z]{3}|kr\.?|zł|Kč|Ft|lei"
_USUAL = {"$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "zł": "PLN", "Kč": "CZK", "R$": "BRL", "₩": "KRW", "₺": "TRY"}
_PRICE = re.compile(rf"({SIGN})?\s*([0-9][0-9.,'’\s]*?|[.,][0-9]+)(?:[.,][-–])?\s*({SIGN})?")
_SIGN_IN_TEXT = re.compile(rf"(?<![^\W\d])(?:{SIGN}|S?Fr\.|Rs\.?)(?![^\W\d])")
_LONGEST_NUMBER = 20


@cache
def home_of(currency: str) -> Locale:
    """The locale that is likeliest for a shop with this currency."""
    with suppress(UnknownLocaleError, ValueError):
        return Locale.parse("en_IE" if currency == "EUR" else f"und_{currency[:2]}")
    return Locale("en")


def _has_sign(text: str) -> bool:
    """Three capitals, such as NOW, need not be a currency."""
    return any(is_currency(sign) or not re.fullmatch("[A-Z]{3}", sign) for sign in _SIGN_IN_TEXT.findall(text))


def currency_of(sign: str, expected: str | None) -> str | None:
    """The code that a sign stands for. One that several currencies share, such as `$`, means the expected one."""
    if is_currency(sign):
        return sign
    if expected and sign.rstrip(".") in get_currency_symbol(expected, home_of(expected)) + get_currency_symbol(
        expected, "en"
    ):
        return expected
    return _USUAL.get(sign)


@dataclass(frozen=True)
class Price:
    value: Decimal
    sign: str  # as written, or empty


def parse_price(text: str, decimal: str = ".") -> Price | None:
    """None for wording, such as `2 for £3`. `decimal` is the mark to assume in `1.250`, which does not show its own."""
    if not (found := _PRICE.fullmatch(text.strip())) or len(found[2]) > _LONGEST_NUMBER:
        return None
    sign = found[1] or found[3] or ""
    if sign.isalpha() and sign.isupper() and not is_currency(sign):
        return None
    for point in (decimal, ",."[decimal == ","]):
        number = re.fullmatch(
            rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[^0-9{point}][0-9]{{2,3}})*[^0-9{point}][0-9]{{3}})(?:[{point}]([0-9]+))?",
            found[2],
        )
        if number:
            return Price(Decimal(f"0{re.sub('[^0-9]', '', number[1])}.{number[2] or ''}"), sign)
    return None


@dataclass(frozen=True)
class PriceList:
    """How the prices of one catalogue are read and shown."""

    currency: str | None = None
    locale: str | None = None
    decimal: str = "."  # the mark that the list itself uses
    has_fractions: bool = True

    def plain(self, text: str) -> str:
        """A bare number with a decimal point, rounded as in print. Wording and other currencies stay as they are."""
        price = parse_price(text, self.decimal)
        is_ours = price and (
            not price.sign or (self.currency and currency_of(price.sign, self.currency) == self.currency)
        )
        return str(self.rounded(price)) if price and is_ours else text

    def shown(self, text: str, prefix: str = "", suffix: str = "") -> str:
        """A sign in the prefix or suffix takes the place of the currency's."""
        if (price := parse_price(text, self.decimal)) is None:
            return text
        currency = currency_of(price.sign, self.currency) if price.sign else self.currency
        if price.sign and (currency is None or self.currency not in (None, currency)):
            return text if _has_sign(prefix + suffix) else f"{prefix}{text}{suffix}"
        locale, value = self._locale(currency), self.rounded(price)
        if currency and not _has_sign(f"{prefix} {suffix}"):
            number = format_currency(value, currency, locale=locale, decimal_quantization=False)
        else:
            number = format_decimal(value, "#,##0" + re.sub(r"\d", "0", str(value)).lstrip("0"), locale)
        return f"{prefix}{number}{suffix}"

    def sum(self, value: float) -> str:
        """A total, which may be negative. From 100 up it is whole, since it is an estimate."""
        whole, locale = abs(value) >= 100, self._locale(self.currency)
        if not self.currency:
            return format_decimal(value, "#,##0" if whole else "#,##0.00", locale)
        pattern = locale.currency_formats["standard"].pattern.replace(".00", "") if whole else None
        return format_currency(value, self.currency, pattern, locale, currency_digits=not whole)

    def rounded(self, price: Price) -> Decimal:
        currency = self.currency or currency_of(price.sign, None)
        places = get_currency_precision(currency) if currency else 2 * self.has_fractions
        return price.value.quantize(Decimal(10) ** -places, ROUND_HALF_UP)

    def _locale(self, currency: str | None) -> Locale:
        if self.locale:
            return Locale.parse(self.locale)
        if currency in (None, "EUR") and self.decimal == ",":
            return Locale("de")
        return home_of(currency) if currency else Locale("en")
