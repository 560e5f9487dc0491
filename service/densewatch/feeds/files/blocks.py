"""Reads a file or a pipe in blocks."""

import re
import select
import time
from collections.abc import Iterator
from io import BufferedIOBase

from densewatch.errors import InputError
from densewatch.feeds.decoder import VECTORS_TO_AGREE

BLOCK_BYTES = 2 << 20
_PATIENCE = 0.5  # seconds for which a live pipe may keep a block waiting
# A whole line with an address in it, or goflow2's first tag.
_FLOW = re.compile(rb"(?m)^(?=.*\n).*(\d\.\d{1,3}\.\d{1,3}\.\d|::)|\A[\s\S]{0,2}\x08")


class Blocks:
    """A `live` pipe gives what has come so far. `ended` says that the block last given is the last."""

    def __init__(self, file: BufferedIOBase, live: bool) -> None:
        self._file, self._live = file, live
        self.ended = False

    def __iter__(self) -> Iterator[bytes]:
        head = self._next()
        # The first block decides how all are read, so it must show a flow, or enough lines to tell vectors.
        while not (
            self.ended
            or len(head) >= BLOCK_BYTES
            or head.count(b"\n") > VECTORS_TO_AGREE
            or _FLOW.search(head)
        ):
            head += self._next()
        yield head
        while not self.ended:
            yield self._next()

    def _next(self) -> bytes:
        try:
            if self._live:
                return self._arrived()
            block = self._file.read(BLOCK_BYTES)
        except Exception as error:  # each decompressor has a class of its own
            raise InputError(f"it is damaged or cut short ({error})") from error
        self.ended = len(block) < BLOCK_BYTES
        return block

    def _arrived(self) -> bytes:
        block = bytearray(part := self._file.read1(BLOCK_BYTES))
        due = time.monotonic() + _PATIENCE
        while part and len(block) < BLOCK_BYTES:
            if not select.select([self._file], [], [], max(due - time.monotonic(), 0))[0]:
                break
            block += (part := self._file.read1(BLOCK_BYTES))
        self.ended = not part
        return bytes(block)
