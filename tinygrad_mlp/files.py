"""Writing files without losing any."""

from itertools import count
from pathlib import Path


def claim(wish: Path) -> Path:
    """Create an empty file under a name that was free: the wish, or else name-2, name-3, ..."""
    for k in count(1):
        path = wish if k == 1 else wish.with_stem(f"{wish.stem}-{k}")
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        return path
    raise AssertionError("count() does not end")
