"""What the host stage says of itself."""

import msgspec


class HostStatus(msgspec.Struct, frozen=True, kw_only=True):
    stream_time: float | None = None
    hosts: int = 0
    home_networks: list[str] = []
    inactive_rules: dict[str, float] = {}  # seconds of traffic until each can raise anything
    learning_rules: dict[str, float] = {}  # and until it has all the history that it uses
    evictions: dict[str, int] = {}  # by table
    clock_errors: dict[str, float] = {}  # seconds by which each exporter's clock is slow
