"""Pictures made fit for print: upright JPEGs in sRGB, on white."""

import io
from typing import IO

from PIL import Image, ImageCms, ImageOps

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP")
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, ImageCms.PyCMSError)
TooManyPixels = Image.DecompressionBombError


def pixels(file: IO[bytes]) -> int:
    """Only the header is read."""
    with Image.open(file, formats=FORMATS) as image:
        return image.width * image.height


def as_jpeg(file: IO[bytes], longest_side: int) -> bytes:
    with Image.open(file, formats=FORMATS) as source:
        source.draft(None, (longest_side, longest_side))
        image = _on_white(ImageOps.exif_transpose(source))
        image.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
        image = _in_srgb(image, source.info.get("icc_profile"))
    jpeg = io.BytesIO()
    image.info = {}
    image.save(jpeg, "JPEG", quality=88)
    return jpeg.getvalue()


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        return image.convert("I").point(lambda level: level / 256).convert("L")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "CMYK") else image.convert("RGB")


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and profile[16:20].strip().decode("latin-1") == image.mode:  # where a profile names its colour space
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")
