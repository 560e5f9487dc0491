"""How the interpreter is set up in each of our own processes. The library leaves its host's alone."""

import atexit
import gc
import os

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def tune_interpreter() -> None:
    # A worker is one core's work, and its matrices are too small to gain from threads.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # By default each batch of messages sets off a dozen collections, and every few batches a full one.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or leaving would first search every loaded module for garbage
