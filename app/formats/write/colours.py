"""The press's ICC profile, and the layout's colours as its inks."""

from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageCms

from app.errors import BadInput

SRGB = Path(__file__).with_name("profiles") / "sRGB.icc"
COATED = SRGB.with_name("ISOcoated_v2_300_bas.icc")
PALE = 150  # of 255 in grey. White text is hard to read on anything lighter

Inks = tuple[int, ...]  # cyan, magenta, yellow and black, from 0 to 255
BLACK, WHITE, YELLOW = (0, 0, 0, 255), (0, 0, 0, 0), (0, 20, 242, 0)


class Press:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            profile = ImageCms.getOpenProfile(str(path))
            if (profile.profile.device_class, profile.profile.xcolor_space) != ("prtr", "CMYK"):
                raise BadInput(f"The profile {path.name!r} is not a CMYK output profile. Ask your printer for one.")
            intent, flags = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.Flags.BLACKPOINTCOMPENSATION
            self._to_inks = ImageCms.buildTransform(str(SRGB), profile, "RGB", "CMYK", intent, flags)
            self._to_screen = ImageCms.buildTransform(profile, str(SRGB), "CMYK", "RGB", intent, flags)
        except ImageCms.PyCMSError:
            raise BadInput(f"The profile {path.name!r} is damaged, or is not an ICC profile.") from None
        self.description = profile.profile.profile_description or path.stem
        self.condition = "FOGRA39" if path == COATED else "Custom"  # its name in the ICC's registry

    def palette(self, colour: str) -> dict[str, Inks]:
        """The inks of each colour that the layout names."""
        brand, paper = (Image.new("RGB", (1, 1), each) for each in (colour, "white"))
        is_pale = _pixel(brand.convert("L"))[0] > PALE

        def tint(share: float) -> Inks:
            return _pixel(self._to_inks.apply(Image.blend(paper, brand, share)))

        return {
            "black": BLACK,
            "white": WHITE,
            "highlight": WHITE if is_pale else YELLOW,
            "brand": tint(1),
            "on-brand": BLACK if is_pale else WHITE,
            "tint": tint(0.45 if is_pale else 0.2),
            "ground": tint(0.18 if is_pale else 0.07),
        }

    def on_screen(self, inks: Inks) -> tuple[int, ...]:
        """The sRGB colour that these inks print as."""
        return _pixel(self._to_screen.apply(Image.new("CMYK", (1, 1), inks)))


def profiles_in(folder: Path | None) -> dict[str, Path]:
    return {each.name: each for each in sorted(folder.glob("*.[iI][cC][cCmM]"))} if folder else {}


def open_press(name: str, folder: Path | None) -> Press:
    """The profile of that name in the operator's folder, or with no name the one that ships with flyerkit."""
    if not name:
        return _opened(COATED, 0)
    files = profiles_in(folder)
    if name not in files:
        there = f"There is: {', '.join(list(files)[:20])}" if files else "It holds no .icc or .icm file, or is not set"
        raise BadInput(f"There is no profile {name!r} in FLYERKIT_PROFILE_DIR. {there}.")
    return _opened(files[name], files[name].stat().st_mtime)


@lru_cache(maxsize=4)
def _opened(path: Path, modified: float) -> Press:
    return Press(path)


def _pixel(image: Image.Image) -> tuple[int, ...]:
    return tuple(image.tobytes())
