"""The bundled studies: each an export of the log, beside the configuration that made it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracestore import Store


def exports() -> list[Path]:
    """Files for `Store.ingest`, but not the real reviewer's, whose arms have names in use."""
    files = Path(__file__).parent.glob("*.jsonl.zst")
    return sorted(file for file in files if file.name != "reviewer.jsonl.zst")


def first_recovery(store: "Store") -> dict[str, Any]:
    """The ledger's first row in which steering won a game that the TextWorld study had lost."""
    steered = "branch LIKE 'tw/%/step%' AND arm <> 'rewind' AND delta > 0"
    row: dict[str, Any] = store.ledger(steered, sort="run,step,arm", limit=1).to_pylist()[0]
    return row
