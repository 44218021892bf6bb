"""What a page is started with."""

import os
from dataclasses import dataclass, field
from pathlib import Path

LOOPBACK = "127.0.0.1"
LOCAL_NAMES = (LOOPBACK, "localhost", "::1", "[::1]")


@dataclass(frozen=True)
class Settings:
    """The options of `medvqa serve`, then the limits on what the server holds."""

    model: Path | None = None
    compare: Path | None = None
    device: str = "auto"
    host: str | None = None
    port: int | None = None
    cases: Path | None = None
    quiz: str | None = None
    hold_back: bool = False
    password: str | None = field(default_factory=lambda: os.environ.get("MEDVQA_PASSWORD") or None, repr=False)

    idle_seconds: float = 30 * 60
    closed_seconds: float = 10 * 60  # a closed page can't be told from one that Back will return to
    upload_seconds: float = 5 * 60  # to arrive, and then to be used
    stall_seconds: float = 30
    max_visits: int = 1000
    max_open_photos: int = 48  # about 12 MB each
    max_parked_bytes: int = 800_000_000
    max_upload_bytes: int = 600_000_000  # all that wait to be read


def on_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))


def in_words(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{seconds:.0f} seconds"
