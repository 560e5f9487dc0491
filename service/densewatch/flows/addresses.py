"""Addresses as the high and low half of an IPv6 address. IPv4 is mapped into ::ffff:0:0/96."""

from ipaddress import IPv6Address
from socket import inet_ntoa

NO_ADDRESS = 2**64 - 1  # in both halves; all zeros is the real address ::


def address_text(high: int, low: int) -> str | None:
    if high == low == NO_ADDRESS:
        return None
    if high == 0 and int(low) >> 32 == 0xFFFF:
        return inet_ntoa(int(low).to_bytes(8)[4:])
    return str(IPv6Address(int(high) << 64 | int(low)))
