"""Decodes the text files that users save."""

import io

import charset_normalizer

from opsgym.errors import InvalidInput

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def open_text(data: bytes) -> io.TextIOWrapper:
    """The text, without its byte order mark and with its line endings as they are."""
    # The default threshold refuses short text with many symbols, such as a password.
    found = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
    if found is None or "\x00" in str(found):
        raise InvalidInput("unreadable_file", "This is not a text file in a known encoding. Save it as UTF-8.")
    return io.TextIOWrapper(io.BytesIO(data), found.encoding.replace("utf_8", "utf_8_sig"), newline="")
