"""The names and zones that an operator has given to addresses and networks."""

import csv
import io
import logging
from collections.abc import Iterator, Mapping
from ipaddress import ip_network
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from densewatch.errors import SettingsError
from densewatch.flows.addresses import IPV4_MAPPED, address_halves

log = logging.getLogger(__name__)

MOST_BYTES, LONGEST_TEXT = 32 * 2**20, 200
_ADDRESS_COLUMNS = ("address", "cidr")

_Network = tuple[int, int]  # the number of host bits, and the bits above them


class InventoryEntry(NamedTuple):
    name: str | None = None
    zone: str | None = None


class Inventory:
    def __init__(self, entries: Mapping[_Network, InventoryEntry] | None = None) -> None:
        self._entries = entries or {}
        self._host_bits = sorted({bits for bits, _ in self._entries})

    def __len__(self) -> int:
        return len(self._entries)

    def lookup(self, address: str | None) -> InventoryEntry:
        """The name and the zone, each from the longest prefix that gives one."""
        name = zone = None
        if address and self._entries:
            high, low = address_halves(address)
            for bits in self._host_bits:
                if entry := self._entries.get((bits, (high << 64 | low) >> bits)):
                    name, zone = name or entry.name, zone or entry.zone
        return InventoryEntry(name, zone)


class InventoryFile:
    """`current` is replaced, never changed. Without a path it is empty."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._version = self._version_on_disk()
        self._problem: str | None = None
        self.current = read_inventory(path) if path else Inventory()

    def reload(self) -> None:
        """Read the file if it has changed. While it is unreadable this raises, and `current` stays."""
        if self._path and (version := self._version_on_disk()) != self._version:
            self._version, self._problem = version, None
            try:
                self.current = read_inventory(self._path)
                log.info("read %d entries from the inventory %s", len(self.current), self._path)
            except SettingsError as error:
                self._problem = str(error)
        if self._problem:
            raise SettingsError(self._problem)

    def _version_on_disk(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat() if self._path else None
        except OSError:
            return None
        return status and (status.st_ino, status.st_size, status.st_ctime_ns)


def read_inventory(path: Path) -> Inventory:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES >> 20} MiB")
        text = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if text is None:
            raise ValueError("it is not text: save it as CSV")
        entries: dict[_Network, InventoryEntry] = {}
        for line, address, entry in _rows(str(text)):
            if entries.setdefault(_network(address, line), entry) != entry:
                raise ValueError(f"line {line} gives {address} a second name or zone")
    except OSError as error:
        raise SettingsError(f"cannot read the inventory {path}: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise SettingsError(f"cannot read the inventory {path}: {error}") from None
    return Inventory(entries)


def _rows(text: str) -> Iterator[tuple[int, str, InventoryEntry]]:
    """Each entry, with its line number and its address as written."""
    lines = io.StringIO(text, newline=None).readlines()
    start = next((n for n, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), 0)
    delimiter = max(",;\t", key="".join(lines[start : start + 1]).count)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    columns = [column.strip().lower() for column in next(reader, [])]
    if not {*columns} & {*_ADDRESS_COLUMNS} or not {*columns} & {*InventoryEntry._fields}:
        raise ValueError("its first line must name the columns: address,name,zone")
    for row in reader:
        line, values = start + reader.line_num, [" ".join(value.split()) for value in row]
        if not any(values) or values[0].startswith("#"):
            continue
        if any(values[len(columns) :]):
            raise ValueError(f"line {line} has more values than columns: quote those that hold {delimiter!r}")
        cells = dict(zip(columns, values, strict=False))
        entry = InventoryEntry(cells.get("name") or None, cells.get("zone") or None)
        if any(len(value or "") > LONGEST_TEXT for value in entry):
            raise ValueError(f"line {line} has a name or zone of more than {LONGEST_TEXT} characters")
        # An export of assets also lists those that have no address.
        if address := next(filter(None, map(cells.get, _ADDRESS_COLUMNS)), None):
            yield line, address, entry


def _network(text: str, line: int) -> _Network:
    try:
        network = ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"line {line} has {text[:60]!r} for an address or a network") from None
    bits = network.max_prefixlen - network.prefixlen
    return bits, (int(network.network_address) | IPV4_MAPPED * (network.version == 4)) >> bits
