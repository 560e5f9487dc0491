"""Addresses as the high and low half of an IPv6 address. IPv4 is mapped into ::ffff:0:0/96."""

from ipaddress import IPv6Address, ip_address
from socket import inet_ntoa

NO_ADDRESS = 2**64 - 1  # in both halves; all zeros is the real address ::
IPV4_MAPPED = 0xFFFF << 32  # in the low half


def address_text(high: int, low: int) -> str | None:
    if high == low == NO_ADDRESS:
        return None
    if high == 0 and int(low) >> 32 == 0xFFFF:
        return inet_ntoa(int(low).to_bytes(8)[4:])
    return str(IPv6Address(int(high) << 64 | int(low)))


def address_halves(text: str) -> tuple[int, int]:
    address = ip_address(text)
    return divmod(int(address) | IPV4_MAPPED * (address.version == 4), 2**64)
