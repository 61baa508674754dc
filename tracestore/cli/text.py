"""Text for people, with nothing in it that a terminal would obey or an onlooker could use."""

import re
import sys

# A path drops one of the URL's slashes.
_PASSWORD = re.compile(r"(\w:/{1,2}[^\s:/]*:)\S+(?=@)|([?&]password=)[^\s&]+")
# Control characters, marks that reorder text, and halves of surrogate pairs.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """Text from a log, with whatever a terminal would obey spelt out instead."""
    return _HARMFUL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def note(text: str) -> None:
    """Tell the user something, on standard error."""
    print(safe(text), file=sys.stderr, flush=True)


def without_passwords(message: str) -> str:
    """An error's text, which may quote a store's URL that was typed in the wrong place."""
    return _PASSWORD.sub(lambda match: f"{match[1] or match[2]}***", message)


def one_line(text: str) -> str:
    return text if text.isprintable() else safe(text).replace("\n", "↵").replace("\t", " ")


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 'es' if thing.endswith('ch') else 's'}"
