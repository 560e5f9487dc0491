"""A partition's past frames, one file each, thinned with age."""

import os
from bisect import bisect_right
from pathlib import Path

from densewatch import archive
from densewatch.errors import CorruptStateError
from densewatch.pipeline.frames import Frame, least_missed

KEPT_FRAMES = 96
_SUFFIX = ".frame"


class History:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def moments(self) -> list[float]:
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        return sorted(float(name.removesuffix(_SUFFIX)) for name in names if name.endswith(_SUFFIX))

    def add(self, frame: Frame) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        archive.write_atomically(self._path(frame.moment), archive.pack(frame.state()), durable=False)
        moments = self.moments()
        while len(moments) > KEPT_FRAMES:
            self._path(moments.pop(least_missed(moments))).unlink(missing_ok=True)

    def clear(self) -> None:
        for moment in self.moments():
            self._path(moment).unlink(missing_ok=True)

    def at(self, moment: float) -> Frame | None:
        """The last frame at or before the moment."""
        moments = self.moments()
        for earlier in reversed(moments[: bisect_right(moments, moment + 1e-3)]):
            try:
                return Frame.from_state(archive.unpack(self._path(earlier).read_bytes()))
            except (FileNotFoundError, CorruptStateError):
                continue  # thinned away just now, or cut short by a power failure
        return None

    def _path(self, moment: float) -> Path:
        return self._folder / f"{moment:.3f}{_SUFFIX}"
