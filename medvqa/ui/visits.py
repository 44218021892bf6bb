"""What the server remembers of each browser tab. It is in memory only, bounded, and keyed by a random token."""

import asyncio
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from medvqa.ui.settings import Settings, in_words
from medvqa.ui.worklist import Row, Worklist

TOKEN_HEADER = "x-visit"
REMEMBERED_ENDS = 10_000
RESTARTED = "The server was restarted, and it keeps nothing on disk."
CROWDED_OUT = "The server had too many visitors, and ended the visit that had been idle longest."


@dataclass(eq=False)
class Visit:
    token: str
    worklist: Worklist = field(default_factory=Worklist)
    tab: str = "ask"  # the id of the gr.Tab that is shown
    last_active: float = field(default_factory=time.monotonic)
    closed_at: float | None = None
    sessions: set[str] = field(default_factory=set)  # Gradio's, one for each load of the page
    lock: threading.RLock = field(default_factory=threading.RLock)  # held while anything here is read or changed
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # held by the gate, for `last_reply`
    last_reply: tuple[str, list[Any]] = ("", [])  # a request's id, and what it was answered
    _states: dict[type, Any] = field(default_factory=dict)

    def state[State](self, kind: type[State]) -> State:
        """This visit's own instance of a class, made on first use. It is where a tab keeps what must survive."""
        if kind not in self._states:
            self._states[kind] = kind()
        return self._states[kind]

    @property
    def has_work(self) -> bool:
        """A state that was only looked at is still as it was made."""
        return bool(self.worklist.rows) or any(state != kind() for kind, state in list(self._states.items()))

    def touch(self) -> None:
        self.last_active, self.closed_at = time.monotonic(), None


class Visits:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._visits: dict[str, Visit] = {}
        self._ends: OrderedDict[str, str] = OrderedDict()
        self._run = secrets.token_hex(4)  # starts each token, so that one from before a restart is known as such
        self._lock = threading.RLock()

    def all(self) -> list[Visit]:
        with self._lock:
            return list(self._visits.values())

    def find(self, token: str) -> Visit | None:
        return self._visits.get(token)

    def begin(self) -> Visit:
        with self._lock:
            if len(self._visits) >= self._settings.max_visits:
                idlest = min(self.all(), key=lambda visit: (visit.has_work, visit.last_active))
                self._end(idlest, CROWDED_OUT)
            visit = Visit(self._run + secrets.token_hex(20))
            self._visits[visit.token] = visit
            return visit

    def why_gone(self, token: str) -> str:
        """A sentence on what ended the visit of a token that `find` doesn't know."""
        return self._ends.get(token, "The visit ended long ago.") if token.startswith(self._run) else RESTARTED

    def seconds_left(self, visit: Visit) -> float:
        return visit.last_active + self._settings.idle_seconds - time.monotonic()

    def sweep(self) -> None:
        """End the visits whose time is up."""
        idle, closed = self._settings.idle_seconds, self._settings.closed_seconds
        for visit in self.all():
            if visit.closed_at is not None and time.monotonic() - visit.closed_at > closed:
                self._end(visit, f"The page was left for {in_words(closed)}, so the server deleted your work.")
            elif self.seconds_left(visit) < 0:
                self._end(visit, f"The page was idle for {in_words(idle)}, so the server deleted your work.")

    def make_room(self) -> None:
        """Park the photos that were used longest ago, and past the limit on parked ones drop those. No work is lost."""
        held = [(visit, row) for visit in self.all() for row in list(visit.worklist.rows) if row.held]
        # A long list's unseen rows go before the photo that anybody has on screen.
        held.sort(key=lambda pair: (pair[1] is pair[0].worklist.selected, pair[1].last_used))
        for visit, row in [pair for pair in held if pair[1].opened][: -self._settings.max_open_photos]:
            _unless_in_use(visit, row, Row.park)
        sizes = [parked.nbytes if (parked := row.parked) else 0 for _, row in held]
        excess = sum(sizes) - self._settings.max_parked_bytes
        for (visit, row), size in zip(held, sizes, strict=True):
            if excess > 0 and size and not row.opened:
                _unless_in_use(visit, row, Row.evict)
                excess -= size

    def _end(self, visit: Visit, cause: str) -> None:
        with self._lock:
            self._visits.pop(visit.token, None)
            self._ends[visit.token] = cause
            if len(self._ends) > REMEMBERED_ENDS:
                self._ends.popitem(last=False)


def _unless_in_use(visit: Visit, row: Row, change: Callable[[Row], None]) -> None:
    """Waiting for another visit's lock could deadlock, and the next call will catch up."""
    if visit.lock.acquire(blocking=False):
        try:
            change(row)
        finally:
            visit.lock.release()
