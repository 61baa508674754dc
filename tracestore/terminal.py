"""Untrusted text, made fit for a terminal."""

import re

# Control characters, marks that reorder text, and halves of surrogate pairs.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """Text from a log, with whatever a terminal would obey spelt out instead."""
    return _HARMFUL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
