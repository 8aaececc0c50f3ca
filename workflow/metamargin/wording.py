"""Numbers and lists as people say them."""

from collections.abc import Iterable, Sequence


def duration(seconds: float) -> str:
    """Return a time in the units that suit it, as in `2 h 5 min`."""
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    if minutes < 10:
        return "{} min {} s".format(*divmod(round(seconds / 10) * 10, 60)).removesuffix(" 0 s")
    if minutes < 90:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes / (24 * 60):,.1f} days"


def count(number: int, noun: str) -> str:
    """Return a number and its noun, as in `1,200 runs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(items: Iterable[str]) -> str:
    """List one or more things, as in `a, b and c`."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def signed(values: Iterable[float]) -> str:
    """List numbers with their signs, to two decimals."""
    return ", ".join(f"{value:+.2f}".replace("-", "−") for value in values)


def size(byte_count: float) -> str:
    """Return a number of bytes in MB or GB."""
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Aligned text, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in rows
    )
