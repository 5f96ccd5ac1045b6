"""Secrets and personal details that have a recognisable shape, each replaced by the name of its kind.

RE2 keeps the time linear whatever the text. Check digits keep order numbers and the like out of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import re2


@dataclass(frozen=True)
class Shape:
    kind: str
    pattern: str
    """Its one capturing group is the part to hide."""
    confirm: Callable[[str], bool] = bool


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def _stdnum(name: str) -> Any:
    """Loaded at the first number to check: the package takes longer to import than all the rest."""
    return import_module(f"stdnum.{name}")


def _is_phone(text: str) -> bool:
    is_amount_or_date = re2.fullmatch(r"\+?\d+\.\d+|\d{4}-\d\d-\d\d.*|\d\d[.-]\d\d[.-]\d{4}", text)
    return len(_digits(text)) >= (9 if text.startswith("+") else 7) and not is_amount_or_date


def _is_secret(text: str) -> bool:
    """Tells a value from the prose or code that can follow the same word: "password: forgotten"."""
    return any(map(str.isdigit, text)) and not text.startswith(("$", "os."))


def _is_password(text: str) -> bool:
    is_mixed = _is_secret(text) or re2.search(r"\w[!@#%^&*$?]+\w", text)
    return len(text) >= 6 and bool(is_mixed) and _is_literal(text)


def _is_literal(text: str) -> bool:
    """Where only a value can stand, a plain word is one too. Code that fetches the value is not."""
    words = r"(?i:none|null|true|false|flag|option|argument)|(\w+_)?password"
    return not re2.fullmatch(rf"{words}|(os|self|args|process)\..*|[a-z_.]+\([a-z_.]*", text)


# Logs often hold JSON as text, where a line starts after the two characters \n and quotes are escaped.
_WORD = r"(?:\b|\\[nt])"
_NUMBER = r"(?:^|[^\w.#-]|\\[nt]|\D\.)"
# Any kind of space, as pasted from a page or a spreadsheet, and any kind of hyphen.
_SPACE, _DASH = r"\p{Zs}", r"\x{2010}-\x{2013}\-"
_GAP, _DOT_OR_GAP = f"[{_SPACE}{_DASH}]", f"[{_SPACE}.{_DASH}]"
_QUOTE = r"""(?:\\?["'])?"""
# A password may hold any mark. It ends with its word, or where the next setting starts.
_REST = r"""[^\s"'\\]*?)(?:[&;,](?i:user |initial )?\w+=|[,;.)\]}`]*(?:[\s"'\\]|$))"""
_VALUE = rf"""([^\s"'\\\[<${{=,;&)`]{_REST}"""
_NO_PATH = rf"""([^\s"'\\\[<${{=,;&)`/~-]{_REST}"""
_COOKIE = r"""[\w.-]+=(?:"[^\s";]+"|[^\s;"'\\]*)"""
_PASSWORD_NAME = r"(?:(?i:password|passwd|passphrase|passcode)|(?:[^O]|[^T]O)_PASS)"  # Not FAIL_TO_PASS.
_IS = r"""\\?["']?[ ]{0,3}[:=][ ]{0,3}"""
# JSON may write a letter such as é as an escape, and so too the mark before an address.
_HEX = "[0-9a-fA-F]"
_LETTER = rf"(?:[A-Za-z0-9\x{{C0}}-\x{{24F}}]|\\+u0(?:0[c-fC-F]|[12]{_HEX}){_HEX})"
_ESCAPED_MARK = rf"\\+(?:[nt]|u(?:00[0-9abAB]|0[3-9a-fA-F]{_HEX}|[1-9a-fA-F]{_HEX}{_HEX}){_HEX})"
_SECRET_NAME = (
    rf"(?:{_PASSWORD_NAME}|_KEY|(?i:secret|(?:api|access|secret|private|account)[_ -]?key"
    r"|(?:api|access|auth|refresh|session|bot|[a-z]_)[_ -]?token|\btoken))"
)
_VENDOR_KEYS = (
    r"sk-[\w-]{20,}",
    r"[sr]k_(?:live|test)_\w{16,}",
    r"(?:gh[pousr]|github_pat|hf|gsk|npm|whsec|lsv2)_[A-Za-z0-9_]{30,}",
    r"(?:glpat|xox[abeprs]|xapp|xai|pplx|pypi)-[\w-]{20,}",
    r"AIza[\w-]{35}",
    r"(?:ya29|SG)\.[\w.-]{30,}",
)

SHAPES = (
    Shape(
        "secret",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\w\s+/=\\:,.]|-\w)*(?:-----END [A-Z ]*-----)?)",
    ),
    Shape("secret", rf"{_WORD}({'|'.join(_VENDOR_KEYS)})", lambda key: not re2.fullmatch("[a-z_-]+", key)),
    Shape("secret", rf"{_WORD}((?:AKIA|ASIA)[A-Z0-9]{{16}}\b|eyJ[\w-]{{8,}}\.[\w-]{{8,}}\.[\w-]*)"),
    Shape("secret", r"hooks\.slack\.com/services/([\w/]{20,})"),
    Shape("secret", r"://[^\s:/@]*:([^\s/@\[]+)@"),
    Shape("secret", r"\b(?i:bearer) ([\w.~+/=-]{16,})", _is_secret),
    Shape("secret", rf"""(?i:authorization){_IS}\\?["']?(?i:basic|bearer|token) ([\w.~+/=-]{{8,}})"""),
    Shape("secret", rf"(?i:cookie){_IS}{_QUOTE}({_COOKIE}(?:; ?{_COOKIE})*)"),
    Shape("secret", r"""(?:[?&;]|\\u0026)(?i:sig|[\w-]*signature)=([^\s"'\\&#\[<${][^\s"'\\&#)>]{5,})"""),
    Shape("secret", rf"""{_PASSWORD_NAME}"?[ ]?[:=][ ]?"([^"\\\n\[<${{](?:[^"\\\n]|\\.)*)["]"""),
    Shape("secret", rf"(?:{_PASSWORD_NAME}=|_(?:PASSWORD|SECRET|TOKEN)(?:=|: )){_VALUE}", _is_literal),
    Shape("secret", rf"_KEY={_VALUE}", lambda key: len(key) >= 6 and _is_literal(key)),
    Shape("secret", rf"_key{_IS}{_QUOTE}([A-Za-z0-9+/=]{{16,}})", _is_secret),
    Shape("secret", rf'(?i:pwd)(?:=|\\?": ?){_QUOTE}{_NO_PATH}', _is_literal),
    Shape("secret", rf"--(?:\w+-)*(?:password|passwd|token|secret|api-?key) {_QUOTE}{_NO_PATH}", _is_literal),
    Shape("secret", rf"\s(?:-u ?|--user[ =]){_QUOTE}[A-Za-z][\w.@+\[\]-]*:{_NO_PATH}"),
    Shape("secret", rf"{_PASSWORD_NAME}(?:{_IS}| is:? ){_VALUE}", _is_password),
    Shape("secret", rf"""{_SECRET_NAME}{_IS}\\?["']([^"'\\\n\[<${{][^"'\\\n]{{3,}})\\?["']"""),
    Shape("secret", rf"""{_SECRET_NAME}(?:{_IS}| is:? )([^\s"'\\,;&()\[\]{{}}<>]{{6,}})""", _is_secret),
    Shape(
        "email",
        rf"(?:{_ESCAPED_MARK})?({_LETTER}(?:{_LETTER}|[._%+-])*@(?:(?:{_LETTER}|-)+\.)+[A-Za-z]{{2,}})",
        lambda address: not re2.search(r"^git@|@\dx\.\w+$", address),
    ),
    Shape("email", r"(?i:mail|user|login|to)\w*=([\w.+-]+%40(?:[\w-]+\.)+[A-Za-z]{2,})"),
    Shape(
        "iban",
        rf"{_WORD}([A-Z]{{2}}\d\d(?:{_SPACE}?[A-Z0-9]{{4}}){{2,7}}(?:{_SPACE}?[A-Z0-9]?\d{{1,3}})?)\b",
        lambda number: _stdnum("iban").is_valid(number, check_country=False),
    ),
    Shape(
        "card",
        rf"(?:{_NUMBER}|#)((?:4\d|5[1-5]|2[2-7]|6[0245]|35)\d\d(?:{_GAP}?\d{{4}}){{3}}"
        rf"|3[04678]\d\d{_GAP}?\d{{6}}{_GAP}?\d{{4,5}})\b",
        lambda number: _stdnum("luhn").is_valid(_digits(number)),
    ),
    Shape(
        "ssn", rf"(?:{_NUMBER}|#)(\d{{3}}-\d\d-\d{{4}})\b", lambda number: _stdnum("us.ssn").is_valid(number)
    ),
    Shape("ssn", rf"(?i:\bssn|_ssn|social[ _]?security(?:[ _]?number)?)(?:{_IS}| is | ){_QUOTE}(\d{{9}})\b"),
    Shape(
        "iban",
        rf"(?i:iban)(?:{_IS}| is | ){_QUOTE}"
        rf"([a-z]{{2}}\d\d(?:\w{{11,30}}|(?: [a-z]{{4}})?(?: \d{{1,4}}){{3,8}}))\b",
    ),
    Shape("phone", rf"{_NUMBER}(\+[1-9](?:{_DOT_OR_GAP}?\(?\d\)?){{7,14}})\b", _is_phone),
    Shape(
        "phone",
        rf"{_NUMBER}((?:1{_DOT_OR_GAP})?(?:\([2-9]\d\d\){_SPACE}?|[2-9]\d\d[.{_DASH}])"
        rf"\d{{3}}{_DOT_OR_GAP}\d{{4}})\b",
    ),
    # A number with no country code and no telling punctuation is a phone number only if the text says so.
    Shape(
        "phone",
        r"(?:[a-z]{2}Phone|(?i:\b(?:tele|cell)?phone|_phone|\btel|\bmobile|\bfax|\bwhatsapp"
        r"|\b(?:call|text|reach) (?:me|us)))"
        rf"""(?i:[ _]?(?:number|no|is|at|on|back))*[\\"':=.#{_SPACE}]{{1,6}}"""
        rf"(\(?\d(?:\)?{_DOT_OR_GAP}?\d){{6,14}})\b",
        _is_phone,
    ),
)
MARKS = tuple(dict.fromkeys(f"[{shape.kind}]" for shape in SHAPES))


def redact(text: str) -> str:
    """`text` with "[email]", "[secret]" and so on in place of what they stand for."""
    return _hide(text)[0]


def find_sensitive(text: str) -> list[str]:
    """The kinds that `redact` would hide, in alphabetical order."""
    return sorted(_hide(text)[1])


def marks_in(text: str, beyond: str = "") -> list[str]:
    """The marks of redaction that `text` has and `beyond` lacks. What they stood for is lost, so an answer
    that has them is not right, and an agent that is taught them would write them out."""
    return [mark for mark in MARKS if mark in text and mark not in beyond]


def redact_cells(columns: Sequence[str], cells: Sequence[str]) -> list[str]:
    """For a row that does not line up with its header: hides each cell that may be in a sensitive column."""
    hidden, surplus = list(cells), len(cells) - len(columns)
    for place, kind in _sensitive_columns(tuple(columns)):
        for at in range(max(place + min(surplus, 0), 0), min(place + max(surplus, 0) + 1, len(cells))):
            hidden[at] = cells[at] and f"[{kind}]"
    return hidden


@lru_cache(maxsize=1)
def _sensitive_columns(columns: tuple[str, ...]) -> list[tuple[int, str]]:
    return [(at, kind) for at, name in enumerate(columns) for kind in find_sensitive(f'"{name}": "5550132"')]


def _hide(text: str) -> tuple[str, set[str]]:
    screen, expressions = _compiled()
    data = text.encode(errors="replace")
    kinds: set[str] = set()
    before = None
    # Hiding one thing can lay bare the start of the next, and a second call must find nothing.
    while data != before:
        before = data
        for index in sorted(screen.Match(data) or ()):
            hidden = _replace(SHAPES[index], expressions[index], data)
            if hidden != data:
                kinds.add(SHAPES[index].kind)
                data = hidden
    return (data.decode() if kinds else text), kinds


def _replace(shape: Shape, expression: Any, data: bytes) -> bytes:
    kept, position = [], 0
    for match in expression.finditer(data):
        if shape.confirm(match.group(1).decode()):
            kept.append(data[position : match.start(1)])
            position = match.end(1)
    return f"[{shape.kind}]".encode().join([*kept, data[position:]])


@cache
def _compiled() -> tuple[Any, list[Any]]:
    """A screen that tells in one pass which shapes occur at all, and an expression for each shape."""
    screen = re2.Set.SearchSet()
    for shape in SHAPES:
        screen.Add(shape.pattern.encode())
    screen.Compile()
    return screen, [re2.compile(shape.pattern.encode()) for shape in SHAPES]
