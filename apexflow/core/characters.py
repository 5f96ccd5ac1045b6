"""Characters that a reader does not see, or that a terminal obeys."""

from collections.abc import Callable

import regex

_RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]&&\p{L}"
_SCRIPT = r"[[\p{L}\p{M}]--[\p{Latin}\p{Greek}\p{Cyrillic}\p{Inherited}\p{Default_Ignorable_Code_Point}]]"
_FLAGS = "|".join("".join(chr(0xE0000 + ord(c)) for c in land) for land in ("gbeng", "gbsct", "gbwls"))
# Each is allowed once in its place, so that a run of them cannot carry a message.
_ORDINARY = (
    r"\t|\r?\n",
    rf"(?<={_SCRIPT})[\u200c\u200d]",  # Joiners, as in Persian and in the scripts of India.
    r"(?<=\p{Line_Break=SA})\u200b",  # The gap between words in Thai, Lao, Khmer and Burmese.
    r"(?<=\p{Mongolian})(?<!\p{Default_Ignorable_Code_Point}{2})[\u180b-\u180f]",
    r"(?<=\p{Han})\p{Variation_Selector}",
    rf"(?<![\u200e\u200f\u061c])[\u200e\u200f\u061c](?:(?<=[{_RIGHT_TO_LEFT}].{{1,80}})|(?=.{{0,80}}[{_RIGHT_TO_LEFT}]))",
    r"(?<=[\p{Emoji}--\p{ASCII}])[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)",
    r"(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d(?=\p{Extended_Pictographic})",
    rf"(?<=\U0001f3f4)(?:{_FLAGS})\U000e007f",
)
_UNSEEN = r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\ufff9-\ufffb]"
_HIDDEN = regex.compile(rf"(?={_UNSEEN})(?:(?:{'|'.join(_ORDINARY)})(*SKIP)(*FAIL)|{_UNSEEN})", regex.V1)


def hidden(text: str) -> set[str]:
    """Controls, and invisible or direction-changing characters, where no script or emoji needs them."""
    return set(_HIDDEN.findall(text))


def printable(text: str, shown: Callable[[str], str] = lambda character: "\N{REPLACEMENT CHARACTER}") -> str:
    return _HIDDEN.sub(lambda found: shown(found[0]), text)
