"""What a model of any recipe offers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice, repeat
from os import PathLike
from typing import Any

import torch

from medvqa.answers.reading import Reading
from medvqa.errors import MedVQAError
from medvqa.files.photo import Photo, PhotoSource, open_photo
from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.device import answering_dtype, device_name, running_on

GPU_BATCH = 8
GROUPS_AT_ONCE = 2  # one fills the cores, or the GPU, that the other leaves idle while it decodes


class Model(ABC):
    """Keeps no state of any photo, so threads can share one."""

    summary: str  # a sentence for users on which recipe is answering

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.description: dict[str, Any] = checkpoint.description
        self.device = device
        self.photos_at_once = GPU_BATCH if device.type == "cuda" else 1
        self.device_note = ""  # a sentence on why an NVIDIA GPU is unused, if one is

    def __repr__(self) -> str:
        return f"<medvqa model {self.version} on {self.device}>"

    @property
    def device_summary(self) -> str:
        """For users: the device and precision in use, followed by `device_note`."""
        precision = "bf16" if answering_dtype(self.device) is torch.bfloat16 else "fp32"
        return f"Running on {device_name(self.device)} in {precision}. {self.device_note}".strip()

    @property
    def version(self) -> str:
        """The recipe, and a digest of its weights and thresholds."""
        return f"{self.description['recipe']}-{self.description.get('version', 'unsaved')}"

    def read(self, source: PhotoSource) -> Reading:
        """Look at a photo once: a path, a file's bytes, a Pillow image or an RGB array."""
        return self._read_on_device([self._prepare(open_photo(source))])[0]

    def read_each(self, sources: Iterable[PhotoSource]) -> Iterator[Reading | MedVQAError]:
        """Each photo's reading or error, in order. It takes only a few photos ahead from `sources`."""
        if isinstance(sources, str | bytes | PathLike):
            raise MedVQAError("read_each takes several photos, such as Path(folder).glob('*.jpg'); read takes one.")
        size, remaining = self.photos_at_once, iter(sources)
        pending: deque[Future[list[Reading | MedVQAError]]] = deque()
        with ThreadPoolExecutor(GROUPS_AT_ONCE * size) as decoders, ThreadPoolExecutor(GROUPS_AT_ONCE) as readers:
            while group := list(islice(remaining, size)):
                pending.append(readers.submit(self._read_group, group, decoders))
                if len(pending) > GROUPS_AT_ONCE:
                    yield from pending.popleft().result()
            for readings in pending:
                yield from readings.result()

    def _read_group(self, sources: Sequence[PhotoSource], decoders: Executor) -> list[Reading | MedVQAError]:
        prepared = list(decoders.map(self._prepared_or_error, sources))
        usable = [one for one in prepared if not isinstance(one, MedVQAError)]
        readings: Iterator[Reading | MedVQAError]
        try:
            readings = iter(self._read_on_device(usable) if usable else [])
        except MedVQAError as error:
            readings = repeat(error)
        return [one if isinstance(one, MedVQAError) else next(readings) for one in prepared]

    def _prepared_or_error(self, source: PhotoSource) -> Any:
        try:
            return self._prepare(open_photo(source))
        except MedVQAError as error:
            return MedVQAError(str(error))  # without the traceback, which holds the file's bytes

    def _read_on_device(self, prepared: Sequence[Any]) -> Sequence[Reading]:
        with running_on(self.device):
            return self._read(prepared)

    @abstractmethod
    def _prepare(self, photo: Photo) -> Any:
        """The part of reading that needs no network."""

    @abstractmethod
    def _read(self, prepared: Sequence[Any]) -> Sequence[Reading]: ...
