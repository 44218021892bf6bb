"""The page's models. They load behind the page, since importing torch takes longer than all the rest."""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import TYPE_CHECKING

import medvqa
from medvqa.errors import MedVQAError
from medvqa.ui.settings import Settings

if TYPE_CHECKING:
    from medvqa.inference.model import Model


class Models:
    """`main` and `other` wait for the load, and raise its MedVQAError. `loaded` stands in for the settings' models."""

    def __init__(self, settings: Settings, loaded: tuple[Model, Model | None] | None = None) -> None:
        self._settings = settings
        self._loaded = loaded
        self._loading = threading.Lock()

    @property
    def main(self) -> Model:
        return self.load()[0]

    @property
    def other(self) -> Model | None:
        """The model of `--compare`."""
        return self.load()[1]

    @property
    def ready(self) -> bool:
        return self._loaded is not None

    def load(self) -> tuple[Model, Model | None]:
        with self._loading:
            if self._loaded is None:
                settings = self._settings
                main = medvqa.load(settings.model, settings.device)
                self._loaded = main, medvqa.load(settings.compare, settings.device) if settings.compare else None
            return self._loaded

    def start_loading(self) -> None:
        def load_quietly() -> None:
            with suppress(MedVQAError):  # whoever needs the model is told
                self.load()

        if not self.ready and not self._loading.locked():
            threading.Thread(target=load_quietly, daemon=True).start()
