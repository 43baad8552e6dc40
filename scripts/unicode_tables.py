"""Prints src/template/text/unicode_tables.inc from this Python's Unicode database."""

import sys
import textwrap
import unicodedata
from collections.abc import Callable

CHARACTERS = [chr(code) for code in range(0x80, sys.maxunicode + 1)]


def table(name: str, rows: list[list[int]]) -> None:
    cells = ("{" + ",".join(map(hex, row)) + "}," for row in rows)
    print(f"\nstatic const code_range {name}[] = {{")
    print(textwrap.fill(" ".join(cells), 100, initial_indent="    ", subsequent_indent="    "))
    print("};")


def ranges(name: str, holds: Callable[[str], bool]) -> None:
    rows: list[list[int]] = []
    for code in map(ord, filter(holds, CHARACTERS)):
        if rows and rows[-1][1] == code - 1:
            rows[-1][1] = code
        else:
            rows.append([code, code])
    table(name, rows)


def runs(name: str, convert: Callable[[str], str]) -> None:
    rows: list[list[int]] = []
    for character in CHARACTERS:
        if len(other := convert(character)) > 1 or other == character:
            continue
        code, shift = ord(character), ord(other) - ord(character)
        first, last, stride, earlier_shift = rows[-1] if rows else (0, 0, 0, 0)
        if shift == earlier_shift and code - last in ((1, 2) if first == last else (stride,)):
            rows[-1] = [first, code, code - last, shift]
        else:
            rows.append([code, code, 1, shift])
    table(name, rows)


version = unicodedata.unidata_version
print(f"/* Unicode {version} beyond ASCII. Written by scripts/unicode_tables.py. */")
ranges("unassigned", lambda c: unicodedata.category(c) == "Cn")
ranges("unprintable", lambda c: unicodedata.category(c) != "Cn" and not c.isprintable())
ranges("special_lower", lambda c: len(c.lower()) > 1 or c == "\N{GREEK CAPITAL LETTER SIGMA}")
ranges("special_upper", lambda c: len(c.upper()) > 1)
ranges("special_title", lambda c: c.title() != c.upper())
runs("lower_runs", str.lower)
runs("upper_runs", str.upper)
