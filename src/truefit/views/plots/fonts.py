"""Finding installed fonts for the characters that Matplotlib's own font lacks."""

from functools import lru_cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_BASE = "DejaVu Sans"  # ships with Matplotlib, and has the minus sign that many CJK fonts lack
# Tried before the others, because they suit the base font and draw Han characters the Chinese way.
_PREFERRED = (
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "WenQuanYi Zen Hei",
)


def families_for(text: str) -> list[str]:
    """Font families that between them draw `text`, as far as the installed ones can."""
    unusual = frozenset(each for each in text if not each.isascii())
    return [_BASE, *_fallbacks(unusual)]


@lru_cache(maxsize=64)
def _fallbacks(characters: frozenset[str]) -> tuple[str, ...]:
    installed = {font.name: font.fname for font in font_manager.fontManager.ttflist}
    found = []
    for family in (_BASE, *_PREFERRED, *sorted(installed)):
        if not characters:
            break
        # "Last Resort" claims every character, and draws each as a box.
        if family not in installed or "lastresort" in family.replace(" ", "").lower():
            continue
        try:
            font = FT2Font(installed[family])
        except (OSError, RuntimeError):  # Matplotlib's list can outlive a font's file
            continue
        if drawn := {each for each in characters if font.get_char_index(ord(each))}:
            found.append(family)
            characters -= drawn
    return tuple(family for family in found if family != _BASE)
