"""Steps that change text and drop nothing. They work on UTF-8 bytes, since most documents need no decoding."""

import unicodedata

_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x20), 0x7F])  # not tab, line feed, vertical tab, form feed or return


def repair_unicode(document: bytes) -> bytes:
    document = document.translate(None, _CONTROLS)
    if not document.isascii():
        text = document.decode()
        repaired = unicodedata.normalize("NFC", text.replace("\ufeff", ""))
        if repaired is not text:
            document = repaired.encode()
    if b"\r" in document:
        document = document.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return document
