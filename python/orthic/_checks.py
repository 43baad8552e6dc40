"""Checks on arguments that several modules make."""

from collections.abc import Collection


def check_choice(key: str, value: object, allowed: Collection[object]) -> None:
    if value not in tuple(allowed):
        raise ValueError(f"{key} is {value!r}; it must be one of {', '.join(map(repr, allowed))}")
