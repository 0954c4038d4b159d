"""Bytes to text. An encoding is stated, by a byte order mark or by the user, and never guessed."""

import re
import unicodedata

import webencodings

UNFIT = "\ufffd"  # stands for a byte that does not fit the encoding
_INVISIBLE = re.compile(
    r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)


def decode(raw: bytes, encoding: str | None = None) -> str:
    text: str = webencodings.decode(raw, encoding or "utf-8")[0]
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def clean(text: str) -> str:
    """One spelling for texts that look the same."""
    text = _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text.replace("\xa0", " "))
