"""Numbers as an operator would say them."""


def count_text(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e15 else f"{value:.3g}"


def size_text(count: float, unit: str = "B") -> str:
    for prefix in ("", "k", "M", "G"):
        if count < 999.5:
            return f"{count:.3g} {prefix}{unit}"
        count /= 1_000
    return f"{number_text(count)} T{unit}"


def duration_text(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 7_200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3_600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:.1f} days"


def amount_text(value: float, unit: str) -> str:
    """A gauge's value, whose unit may begin with bytes, bit/s or seconds."""
    first, _, rest = unit.partition(" ")
    if first == "bytes":
        return f"{size_text(value)} {rest}"
    if first == "seconds":
        return f"{duration_text(value)} {rest}"
    return size_text(value, unit) if first == "bit/s" else f"{value:,.0f} {unit}"
