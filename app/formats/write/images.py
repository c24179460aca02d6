"""Convert pictures for print: upright JPEGs in sRGB, on white."""

import io
from collections.abc import Sequence
from typing import IO

from PIL import Image, ImageCms, ImageOps

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP")
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, ImageCms.PyCMSError)
TooManyPixels = Image.DecompressionBombError


def size_of(file: IO[bytes]) -> tuple[int, int]:
    """A picture's width and height in pixels, from its header alone."""
    with Image.open(file, formats=FORMATS) as image:
        return image.size


def as_jpegs(file: IO[bytes], longest_sides: Sequence[int]) -> dict[int, bytes]:
    """A JPEG for each size. A small picture is never enlarged."""
    largest = (max(longest_sides), max(longest_sides))
    with Image.open(file, formats=FORMATS) as source:
        source.draft(None, largest)
        image = _on_white(ImageOps.exif_transpose(source))
        image.thumbnail(largest, Image.Resampling.LANCZOS)
        image = _in_srgb(image, source.info.get("icc_profile"))
    image.info = {}
    jpegs = {side: io.BytesIO() for side in sorted(longest_sides, reverse=True)}
    for side, jpeg in jpegs.items():
        image.thumbnail((side, side), Image.Resampling.LANCZOS)
        image.save(jpeg, "JPEG", quality=88)
    return {side: jpeg.getvalue() for side, jpeg in jpegs.items()}


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        return image.convert("I").point(lambda level: level / 256).convert("L")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "CMYK") else image.convert("RGB")


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and profile[16:20].strip().decode("latin-1") == image.mode:  # bytes 16 to 20 name the colour space
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")
