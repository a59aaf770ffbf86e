"""Labels and numbers as plain text."""

import unicodedata


def printable(text: str) -> str:
    """Control characters spelled out, so that no label can break a line or steer a terminal."""
    unsafe = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in unsafe else c for c in text)


def rounded(x: float, digits: int) -> str:
    return f"{x + 0.0:.{digits}g}".replace("-", "−").replace("inf", "∞")
