"""Each stored component has a version of its own, and a step that leads up from each earlier one.

To change what a component stores, append a step to its `Format`: a function from the state as the last
version stored it to the state as the next does. A new field needs no step if `restore` has a default.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from densewatch.arrays import State
from densewatch.errors import NewerStateError

_signature = cache(inspect.signature)  # which costs more than restoring a small component


class Format:
    def __init__(self, component: str, *steps: Callable[[State], State]) -> None:
        """The first step leads from version 1 to version 2. A released step is never changed or removed."""
        self.component, self._steps = component, steps
        self.version = 1 + len(steps)

    def stamp(self, state: State) -> State:
        return state | {"version": self.version}

    def upgrade(self, stored: State) -> State:
        """The stored state as the current version has it. State with no stamp has version 1."""
        version = stored.get("version", 1)
        if version > self.version:
            raise NewerStateError(
                f"the stored {self.component} has version {version} and this release reads up to "
                f"{self.version}: upgrade densewatch. Nothing was changed"
            )
        state = {name: value for name, value in stored.items() if name != "version"}
        for step in self._steps[version - 1 :]:
            state = step(state)
        return state


def known_fields(cls: type, stored: Mapping[str, Any]) -> State:
    """The stored fields that the class's constructor takes. Those of other releases are passed over."""
    names = _signature(cls).parameters
    return {name: value for name, value in stored.items() if name in names}
