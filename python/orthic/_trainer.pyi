from collections.abc import Callable
from typing import TypeAlias

# text_field, prompt_field, completion_field, system_prompt, skip_bad_rows, streams
Fields: TypeAlias = tuple[bytes | None, bytes | None, bytes | None, bytes | None, bool, int]
# tokens, temperature, top_k, top_p, min_p, repetition_penalty, seed, ignore_eos, the stop strings,
# and the bytes of an array of stop ids
Sampling: TypeAlias = tuple[
    int, float, int, float, float, float, int, bool, tuple[bytes, ...], bytes
]
# Gets the number of an event's kind, and then the other fields of orthic.Event.
OnEvent: TypeAlias = Callable[..., object]
OnText: TypeAlias = Callable[[str], object]

def train(
    config: bytes | None, keys_and_values: tuple[bytes, ...], on_event: OnEvent, /
) -> str: ...
def open_model(path: bytes, base: bytes | None, precision: str, threads: int, /) -> object: ...
def generate(
    model: object,
    data: bytes | tuple[bytes, ...],
    fields: Fields,
    sampling: Sampling,
    on_event: OnEvent,
    on_answer: OnText,
    /,
) -> None: ...
def chat(
    model: object,
    conversation: bytes,
    fields: Fields,
    sampling: Sampling,
    on_event: OnEvent,
    on_text: OnText,
    /,
) -> None: ...
def score(
    model: object,
    data: bytes,
    fields: Fields,
    sequence_length: int,
    max_tokens: int,
    raw_bytes: bool,
    on_event: OnEvent,
    /,
) -> tuple[float, float, float, int]: ...
def exact_match(
    model: object, data: bytes, fields: Fields, on_event: OnEvent, /
) -> tuple[float, list[tuple[str, str, int]]]: ...
def export_model(
    path: bytes,
    out: bytes,
    type: str | None,
    base: bytes | None,
    threads: int,
    overwrite: bool,
    on_event: OnEvent,
    /,
) -> None: ...
