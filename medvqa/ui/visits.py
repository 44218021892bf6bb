"""What the server remembers of each open page. It is in memory only, bounded, and dropped when the visitor leaves."""

import time
from collections import OrderedDict
from dataclasses import dataclass, field

from medvqa.cli.batch import Result
from medvqa.errors import MedVQAError
from medvqa.findings import Point
from medvqa.ui.consultation import Consultation
from medvqa.ui.quiz import Quiz

IDLE_MINUTES = 30
MAX_VISITS = 1000
MAX_PHOTOS = 64  # about 9 MB each


@dataclass
class Visit:
    consultation: Consultation | None = None
    grades: list[tuple[str, Result]] = field(default_factory=list)  # the table of many photos, in upload order
    quiz: Quiz = field(default_factory=Quiz)
    sandbox: list[Point] = field(default_factory=list)
    last_seen: float = 0

    @property
    def photo(self) -> Consultation:
        if self.consultation is None:
            raise MedVQAError(f"Open a photo first; one that was left for {IDLE_MINUTES} minutes has been deleted.")
        return self.consultation


class Visits:
    """Keyed by a secret that each page makes up and keeps only in its memory."""

    def __init__(self) -> None:
        self._visits: OrderedDict[str, Visit] = OrderedDict()  # longest idle first

    def __len__(self) -> int:
        return len(self._visits)

    def of(self, secret: str) -> Visit:
        if not 32 <= len(secret) <= 64:
            raise MedVQAError("The request doesn't come from the page, so reload it.")
        visit = self._visits.setdefault(secret, Visit())
        visit.last_seen = time.monotonic()
        self._visits.move_to_end(secret)
        return visit

    def end(self, secret: str) -> None:
        self._visits.pop(secret, None)

    def sweep(self) -> None:
        stale = time.monotonic() - 60 * IDLE_MINUTES
        for secret, visit in list(self._visits.items()):
            if visit.last_seen < stale or len(self._visits) > MAX_VISITS:
                self.end(secret)
        for visit in [visit for visit in self._visits.values() if visit.consultation][:-MAX_PHOTOS]:
            visit.consultation = None
