"""Failures that a user can act on. The command line prints their message without a traceback."""


class DensewatchError(Exception):
    """The message names the cause and what to do about it."""


class SettingsError(DensewatchError, ValueError):
    """A setting is invalid, or contradicts stored state."""


class InputError(DensewatchError, ValueError):
    """A file or stream cannot be read as flows or vectors."""


class StateError(DensewatchError):
    """Stored state cannot be used or written."""


class CorruptStateError(StateError):
    """Stored state is truncated or fails its checksum."""


class NewerStateError(StateError):
    """Stored state was written in a format newer than this release reads."""


class BrokerError(DensewatchError):
    """Kafka cannot be reached, or refuses a request."""
