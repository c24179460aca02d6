"""Make typst's PDF a PDF/X-4 file (ISO 15930-7): boxes, an output intent, tagged pictures and the metadata."""

import hashlib
import re
import uuid
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from pikepdf import Array, Dictionary, Name, Object, Page, Pdf, Stream

MILLIMETRE = 72 / 25.4
VERSION = "PDF/X-4"
# typst writes each run of text, with its colour, between its own q and Q.
BLACK_TEXT = re.compile(rb"(?<![\d.])0 0 0 1 k(?=\s+BT\b)")


@dataclass(frozen=True)
class Standard:
    title: str
    made: str  # in ISO 8601
    bleed: float  # in millimetres
    marks: tuple[float, float] | None  # how far from the cut each crop mark starts and ends
    picture_profile: str
    press_profile: str
    condition: str
    description: str


def write_pdf_x(draft: Path, target: Path, standard: Standard) -> None:
    with Pdf.open(draft) as pdf, draft.open("rb") as content:
        _tag_pictures(pdf, standard)
        overprint = pdf.make_indirect(Dictionary(Type=Name.ExtGState, OP=True, op=True, OPM=1))
        for page in pdf.pages:
            _overprint_black_text(pdf, page, overprint)
            _set_boxes(page, standard.bleed * MILLIMETRE)
            if standard.marks:
                _draw_crop_marks(page, *(each * MILLIMETRE for each in standard.marks))
        pdf.Root.OutputIntents = [_output_intent(pdf, standard)]
        _identify(pdf, standard, hashlib.file_digest(content, "sha256").hexdigest())
        pdf.save(target, force_version="1.6", deterministic_id=True)


def _tag_pictures(pdf: Pdf, standard: Standard) -> None:
    """They stay RGB, with their profile, and the printer converts them for the press."""
    srgb = pdf.make_indirect(Array([Name.ICCBased, pdf.make_stream(Path(standard.picture_profile).read_bytes(), N=3)]))
    for each in pdf.objects:
        if isinstance(each, Stream) and each.get(Name.Subtype) == Name.Image:
            each.ColorSpace, each.Intent = srgb, Name.Perceptual
        elif isinstance(each, Stream) and Name.Group in each:  # typst wraps each in a transparency group, needlessly
            del each.Group


def _overprint_black_text(pdf: Pdf, page: Page, overprint: Object) -> None:
    """The ground is printed under it, so no white edge shows if the plates are slightly out of register."""
    page.add_resource(overprint, Name.ExtGState, Name.Overprint)
    page.Contents = pdf.make_stream(BLACK_TEXT.sub(rb"\g<0> /Overprint gs", page.Contents.read_bytes()))


def _set_boxes(page: Page, bleed: float) -> None:
    """Where typst leaves out the TrimBox, it equals the MediaBox."""
    left, bottom, right, top = map(float, page.trimbox)
    width, height = map(float, list(page.mediabox)[2:])
    page.TrimBox = page.trimbox
    page.BleedBox = [max(left - bleed, 0), max(bottom - bleed, 0), min(right + bleed, width), min(top + bleed, height)]


def _draw_crop_marks(page: Page, near: float, far: float) -> None:
    """In the registration colour, which is on every plate."""
    every_ink = Dictionary(FunctionType=2, Domain=[0, 1], C0=[0] * 4, C1=[1] * 4, N=1)
    page.add_resource(Array([Name.Separation, Name.All, Name.DeviceCMYK, every_ink]), Name.ColorSpace, Name.All)
    left, bottom, right, top = map(float, page.trimbox)
    lines = []
    for (x, across), (y, up) in product(((left, -1), (right, 1)), ((bottom, -1), (top, 1))):
        lines.append(f"{x + across * near:.3f} {y:.3f} m {x + across * far:.3f} {y:.3f} l")
        lines.append(f"{x:.3f} {y + up * near:.3f} m {x:.3f} {y + up * far:.3f} l")
    page.contents_add(f"q /All CS 1 SCN 0.25 w {' '.join(lines)} S Q\n".encode(), prepend=True)


def _output_intent(pdf: Pdf, standard: Standard) -> Dictionary:
    intent = Dictionary(
        Type=Name.OutputIntent,
        S=Name.GTS_PDFX,
        OutputConditionIdentifier=standard.condition,
        Info=standard.description,
        DestOutputProfile=pdf.make_stream(Path(standard.press_profile).read_bytes(), N=4),
    )
    if standard.condition != "Custom":
        intent.RegistryName = "http://www.color.org"
    return intent


def _identify(pdf: Pdf, standard: Standard, digest: str) -> None:
    """pikepdf copies the title, the dates and the tools into the Info dictionary."""
    identifier = f"uuid:{uuid.uuid5(uuid.NAMESPACE_OID, digest + standard.made + standard.description)}"
    del pdf.Root.Metadata
    with pdf.open_metadata(set_pikepdf_as_editor=False) as xmp:
        xmp["pdfxid:GTS_PDFXVersion"] = VERSION
        xmp["dc:title"], xmp["dc:format"] = standard.title, "application/pdf"
        xmp["xmp:CreatorTool"] = xmp["pdf:Producer"] = "flyerkit"
        xmp["xmp:CreateDate"] = xmp["xmp:ModifyDate"] = xmp["xmp:MetadataDate"] = standard.made
        xmp["xmpMM:DocumentID"] = xmp["xmpMM:InstanceID"] = identifier
        xmp["xmpMM:VersionID"], xmp["xmpMM:RenditionClass"], xmp["pdf:Trapped"] = "1", "default", "False"
    pdf.docinfo.GTS_PDFXVersion, pdf.docinfo.Trapped = VERSION, Name("/False")
