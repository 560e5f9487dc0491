"""Bearer tokens for SASL OAUTHBEARER, from a file or a command."""

import math
import shlex
import subprocess
import threading
import time
from collections.abc import Callable

from densewatch.errors import SettingsError

# A token is opaque here, so it is simply fetched again well within any usual lifetime. librdkafka asks
# for the next when four fifths of the stated lifetime have passed.
_STATED_LIFETIME, _SHARED_SECONDS = 75.0, 20.0


class Tokens:
    """One fetch serves all the clients that ask at about the same time."""

    def __init__(self, fetch: Callable[[], str]) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self.latest, self._fetched_at = "", -math.inf
        self.refresh()  # so that a wrong source is named at the start

    def refresh(self) -> None:
        with self._lock:
            if time.monotonic() - self._fetched_at >= _SHARED_SECONDS:
                words = self._fetch().split()
                if len(words) != 1:
                    raise SettingsError("the SASL token file or command must give the token and nothing else")
                self.latest, self._fetched_at = words[0], time.monotonic()

    def current(self) -> tuple[str, float]:
        """The token and when it expires, as librdkafka's `oauth_cb` returns them."""
        return self.latest, time.time() + _STATED_LIFETIME


def output_of(command: str, timeout: float) -> str:
    """Runs it without a shell. What it writes to standard error goes to ours."""
    try:
        return subprocess.check_output(
            shlex.split(command), stdin=subprocess.DEVNULL, timeout=timeout, text=True
        )
    except subprocess.CalledProcessError as error:
        cause = f"it ended with code {error.returncode}"
    except subprocess.TimeoutExpired:
        cause = f"it took longer than --broker-timeout, {timeout:g} s"
    except (OSError, ValueError) as error:
        cause = str(error)
    raise SettingsError(f"--sasl-token-command gave no token: {cause}")
