"""Steps that mend text and judge nothing."""

import re

from tokenonce.data.nfc import compose

_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x20), 0x7F])  # not tab, line feed, vertical tab, form feed or return
# The first two bytes of a UTF-8 character, as Latin-1 or Windows-1252 shows them.
_MISREAD = re.compile("[\xc2-\xf4][\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore") + "]")
_BLANK_LINES = re.compile("\n\n\n+")


def repair_unicode(document: bytes) -> bytes:
    """On bytes, since this is all that most sources get, and most documents need no decoding."""
    document = document.translate(None, _CONTROLS)
    if not document.isascii():
        text = document.decode()
        repaired = compose(text.replace("\ufeff", ""))
        if repaired is not text:
            document = repaired.encode()
    if b"\r" in document:
        document = document.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return document


def repair_mojibake(text: str) -> str:
    if text.isascii() or not _MISREAD.search(text):  # ftfy is slow, so it sees only the lines that may need it
        return text
    from ftfy import fix_encoding

    return "\n".join(fix_encoding(line) if _MISREAD.search(line) else line for line in text.split("\n"))


def repair_whitespace(text: str) -> str:
    lines = text.replace("\xad", "").replace("\xa0", " ").splitlines()
    for number, line in enumerate(lines):
        lines[number] = line = line.rstrip()
        unindented = line.lstrip()
        if "  " in unindented or not unindented.isprintable():  # the only printable space is the plain one
            lines[number] = line.removesuffix(unindented) + " ".join(unindented.split())
    return join_lines(lines)


def join_lines(lines: list[str]) -> str:
    """With no blank line at either end, and never two in a row."""
    return _BLANK_LINES.sub("\n\n", "\n".join(lines)).strip("\n")
