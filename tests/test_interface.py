from scripts.interface import interface
from tests.support import ROOT


def test_the_public_interface_is_the_pinned_one():
    """A line may gain optional parameters, flags or columns. It may never lose any, or go,
    and no default may change.

    After an addition: `python -m scripts.interface > tests/interface.txt`.
    """
    assert interface() == (ROOT / "tests" / "interface.txt").read_text().splitlines()
