"""The compiled parsers against Python's own."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from ipaddress import IPv6Address, ip_address

import numpy as np
import pytest

from densewatch.feeds.parsing.protocols import PROTOCOL_NUMBERS
from tests.feeds.examples import decode, flows_of, message


def test_numbers_in_text_are_rounded_as_python_rounds_them():
    dice = random.Random(0)
    values = [dice.gauss(0, 1) * 10.0 ** dice.randint(-320, 90) for _ in range(500)]
    values += [dice.uniform(-1e6, 1e6) for _ in range(500)]
    texts = [format(value, style) for value in values for style in ("", ".3e", ".25E", "+.9g")]
    texts += [".5", "5.", "007", "9007199254740993", "1" + "0" * 40]
    batch = decode([b'["%s"]' % text.encode() for text in texts])
    assert batch.records[:, 0].tolist() == list(map(float, texts))


def test_integers_of_every_size_and_sign_are_read():
    values = [sign * (2**bits + step) for bits in range(63) for step in (-1, 0, 1) for sign in (1, -1)]
    assert decode([b"[%d]" % value for value in values]).records[:, 0].tolist() == list(map(float, values))


def test_addresses_are_read_and_refused_as_python_does():
    dice = random.Random(0)
    pieces = [
        "0",
        "1",
        "ff",
        "AbCd",
        "12345",
        "255",
        "256",
        "01",
        ":",
        ":",
        ":",
        "::",
        ".",
        "1.2.3.4",
        "1:2:3:",
        "g",
    ]
    texts = ["".join(dice.choices(pieces, k=dice.randint(1, 9))) for _ in range(8000)]
    for _ in range(1000):
        address = IPv6Address(b"".join(dice.choice([bytes(2), dice.randbytes(2)]) for _ in range(8)))
        texts += [str(address), address.exploded, ".".join(map(str, address.packed[:4]))]
    expected = {}
    for at, text in enumerate(texts):
        with suppress(ValueError):
            address = ip_address(text)
            expected[at] = divmod(int(address) | (0xFFFF << 32) * (address.version == 4), 2**64)
    batch = decode([message(src_addr=text) for text in texts])
    assert (
        dict(zip(batch.offsets.tolist(), batch.records[["src_hi", "src_lo"]].tolist(), strict=True))
        == expected
    )


def test_iso_times_are_read_as_python_reads_them():
    dice, texts, expected = random.Random(0), [], []
    for _ in range(1000):
        zone = timezone(timedelta(minutes=15 * dice.randint(-48, 56)))
        moment = datetime.fromtimestamp(dice.uniform(1e5, 5e9), zone)
        for text in moment.isoformat(), f"{moment:%Y-%m-%d %H:%M:%S%z}", moment.isoformat(timespec="minutes"):
            texts.append(text)
            expected.append(datetime.fromisoformat(text).timestamp())
    assert decode([message(time=text) for text in texts]).records["time"].tolist() == expected


@pytest.mark.parametrize(
    "time",
    [
        *("2024-02-29T07:08:09.5Z", "2024/2/29 7:08:09.500000001", "2024-02-29 07:08:09,5 UTC"),
        *("2024-02-29 09:08:09.5+02", "1709190489.5", 1709190489500, 1709190489500000, 1709190489500000000),
    ],
)
def test_spellings_of_one_time(time):
    assert (
        flows_of(decode([message(time=time)]))[0]["time"]
        == datetime(2024, 2, 29, 7, 8, 9, 500000, UTC).timestamp()
    )


def test_protocols_by_name():
    names = {"TCP": 6, "udp": 17, "006": 6, "ICMPv6": 58, "IPv6-ICMP": 58, "gre": 47, "ESP": 50, "ipencap": 4}
    names |= {"OSPF": 89, "pim": 103, "VRRP": 112, "L2TP": 115, "SCTP": 132, "NSH": 145}
    names = {name: number for name, number in PROTOCOL_NUMBERS.items() if number >= 0} | names
    np.testing.assert_array_equal(
        decode([message(proto=name) for name in names]).records["proto"], [*names.values()]
    )
