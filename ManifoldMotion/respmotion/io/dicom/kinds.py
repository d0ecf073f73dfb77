"""Which contrast an image has. One series may hold several of every slice, which must never be sorted together."""

from typing import NamedTuple

from respmotion.io.dicom.tags import Tags

# Words of ImageType. Philips writes the short ones, as in DERIVED\PRIMARY\OP\OP\DERIVED.
_WORDS = {
    "phase": ("P", "PHASE"),
    "real": ("R", "REAL"),
    "imaginary": ("I", "IMAGINARY"),
    "water": ("W", "WATER"),
    "fat": ("F", "FAT"),
    "fat-fraction": ("FF", "FAT_FRACTION"),
    "in-phase": ("IP", "IN_PHASE"),
    "opposed-phase": ("OP", "OUT_PHASE", "OPP_PHASE", "OUT_OF_PHASE"),
}
_COMPONENTS = {word: component for component, words in _WORDS.items() for word in words}
_GE_COMPONENT = 0x0043102F
_GE_COMPONENTS = {b"\1\0": "phase", b"\2\0": "real", b"\3\0": "imaginary"}


class ImageKind(NamedTuple):
    component: str  # empty for a plain magnitude image
    echo: str
    # These part the images of one position, but may also just vary from one position to the next.
    details: tuple[str, ...] = ()


def kind_of(tags: Tags) -> ImageKind:
    # An enhanced file's ImageType covers all its frames, and FrameType one.
    image_type, frame_type = (tags.text(name).split("\\")[2:] for name in ("ImageType", "FrameType"))
    words = [tags.text("ComplexImageComponent"), *frame_type, *image_type]
    component = "-".join(dict.fromkeys(_COMPONENTS[word] for word in words if word in _COMPONENTS))
    if tags.text("Manufacturer").startswith("GE") and isinstance(code := tags.raw(_GE_COMPONENT), bytes):
        component = _GE_COMPONENTS.get(code, component)
    effective = tags.binary("EffectiveEchoTime")
    echo = f"{effective:.1f}ms" if effective else tags.text("EchoNumbers")
    if tags.text("Modality") != "MR":
        return ImageKind(component, echo)
    echo_time, b_value = tags.number("EchoTime"), tags.binary("DiffusionBValue")
    details = (
        "-".join((frame_type or image_type)[:2]),  # the flavour and the derived contrast, such as a T2 map
        f"te{echo_time:.1f}" if echo_time else "",
        f"b{b_value:.0f}" if b_value else "",
    )
    return ImageKind(component, echo, details)
