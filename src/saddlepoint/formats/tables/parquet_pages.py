"""Finds the damage to a Parquet file on which Polars would abort the process, with nothing to catch.

Polars reserves room for as many values as a page's header states, even a negative number.
"""

import re
from pathlib import Path

from saddlepoint.formats.opening import reading
from saddlepoint.problems.errors import InputError

# In Thrift's compact protocol a header opens with the page's type, two sizes, any checksum, and a struct that
# begins with the count. 0x15 announces a number, whose lowest bit is its sign.
_NUMBER = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_HEADER = re.compile(
    rb"\x15[\x00\x04\x06]\x15%b\x15(?P<size>%b)(?:\x15%b[\x1c\x3c\x4c]|[\x2c\x4c\x5c])\x15(?P<count>%b)\x15"
    % ((_NUMBER,) * 4)
)
_WINDOW, _LONGEST_HEADER = 2048, 32  # bytes


def check_pages(path: Path) -> None:
    """Goes from header to header, past the pages' contents. Any other fault is left for Polars to name."""
    with reading(path), path.open("rb", buffering=0) as file:
        place = 0
        while window := file.read(_WINDOW):
            if header := _HEADER.search(window):
                if header["count"][0] & 1:
                    raise InputError(
                        f"Cannot read {path}: it is damaged, at byte {place + header.start():,}."
                    )
                size = sum((byte & 127) << 7 * at for at, byte in enumerate(header["size"])) >> 1
                place = file.seek(place + header.end() + size)
            else:
                place = file.seek(place + _WINDOW - _LONGEST_HEADER)
