"""What is too new to store, in a log that is still being written."""

import time
from datetime import UTC, datetime
from typing import Any

from tracestore.ingest.formats._fields import number

SETTLING_SECONDS = 600
_CLOCK_SKEW_SECONDS = 86_400
UNFINISHED = "the last reply may not be finished, so it is left for a later ingest"
BARELY_BEGUN = "the last reply has no answer or call yet, so it is left for a later ingest"


def is_recent(at: Any) -> bool:
    """Whether a record is so new that its writer may still be adding to it."""
    seconds = number(at)
    if seconds is None:
        try:
            moment = datetime.fromisoformat(at)
        except (TypeError, ValueError):
            return False
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return -_CLOCK_SKEW_SECONDS < time.time() - seconds < SETTLING_SECONDS
