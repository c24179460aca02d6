"""Pictures for the generated shop: a pack in its department's shape, in a colour of its own."""

import colorsys
import io
import random
import zipfile

import polars as pl
from PIL import Image, ImageDraw, ImageFont

SIDE = 900
# Rounded boxes in hundredths of the picture: left, top, right, bottom, radius. The first is the body.
BOTTLE = [(33, 34, 67, 94, 10), (44, 10, 56, 44, 4), (42, 6, 58, 14, 2)]
JAR = [(22, 28, 78, 92, 10), (26, 16, 74, 30, 3)]
CARTON = [(28, 22, 72, 94, 2), (28, 10, 72, 23, 2)]
BAG = [(20, 16, 80, 92, 12), (18, 10, 82, 19, 2)]
TRAY = [(8, 30, 92, 80, 12), (5, 26, 95, 34, 4)]
LOAF = [(8, 32, 92, 82, 25)]
FRUIT = [(14, 22, 86, 94, 36), (48, 8, 53, 26, 2)]
# Each department's shape, and the range of its hues.
PACKS = {
    "Bakery": (LOAF, 0.06, 0.11),
    "Fruit and veg": (FRUIT, 0.05, 0.35),
    "Dairy": (CARTON, 0.5, 0.62),
    "Meat and fish": (TRAY, -0.03, 0.04),
    "Plant-based": (CARTON, 0.2, 0.4),
    "Pantry": (JAR, 0, 0.15),
    "Drinks": (BOTTLE, 0.05, 0.55),
    "Wine and beer": (BOTTLE, -0.1, 0.25),
    "Baby": (JAR, 0.5, 0.9),
}


def draw_pictures(items: pl.DataFrame) -> io.BytesIO:
    """A zip with each `image` that the items name, and the logo."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, category in items.select("image", "category").unique(maintain_order=True).iter_rows():
            shape, low, high = PACKS.get(category, (BAG, 0, 1))
            with archive.open(name, "w") as picture:
                _pack(shape, random.Random(name).uniform(low, high) % 1).save(picture, "JPEG", quality=90)
        with archive.open("logo.png", "w") as picture:
            _logo().save(picture, "PNG")
    file.seek(0)
    return file


def _logo() -> Image.Image:
    logo = Image.new("RGB", (SIDE, SIDE // 3), "white")
    logo.paste(_pack(FRUIT, 0.3).resize((SIDE // 3, SIDE // 3)))
    ImageDraw.Draw(logo).text((310, 30), "Generated\nshop", "#24502a", ImageFont.load_default(115))
    return logo


def _pack(shape: list[tuple[int, int, int, int, int]], hue: float) -> Image.Image:
    body, dark = (tuple(round(255 * each) for each in colorsys.hls_to_rgb(hue, light, 0.5)) for light in (0.55, 0.3))
    left, top, right, bottom, _ = shape[0]
    x, y = (left + right) // 2, (top + bottom) // 2 + 3
    boxes = [(box, body if at == 0 else dark) for at, box in reversed(list(enumerate(shape)))]
    boxes += [((x - 13, y - 12, x + 13, y + 12, 4), (250, 247, 240)), ((x - 5, y - 8, x + 5, y + 2, 5), body)]
    boxes += [((x - 9, y + 5, x + 9, y + 7, 1), dark)]
    picture = Image.new("RGB", (SIDE, SIDE), "white")
    for box, colour in boxes:
        *corners, radius = (each * SIDE / 100 for each in box)
        ImageDraw.Draw(picture).rounded_rectangle(corners, radius, colour)
    return picture
