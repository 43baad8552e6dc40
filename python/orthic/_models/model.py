"""`orthic.load`, and the model that it gives."""

import os
import threading
import warnings
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, overload

from .. import _trainer
from .events import Callback, Display
from .rows import Data, PathName, Row, each_row, json_of, path_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Precision = Literal["fp32", "bf16", "int16", "int8", "auto"]
DATA_ENDINGS = ".csv", ".tsv", ".json", ".jsonl", ".parquet", ".txt"


class _Loss(TypedDict):
    loss: float
    perplexity: float
    bits_per_byte: float
    tokens: int


class Scores(_Loss, total=False):
    """The last two come with `generate`. A confusion is (expected, answered, count)."""

    exact_match: float
    confusions: list[tuple[str, str, int]]


class Options(TypedDict, total=False):
    """The flags of `orthic generate`."""

    tokens: int
    max_new_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    seed: int
    stop: str | Sequence[str]
    stop_ids: Sequence[int]
    ignore_eos: bool
    streams: int
    prompt_field: str
    text_field: str
    system_prompt: str
    callback: Callback


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def _convert(o: Options) -> tuple["_trainer.Fields", "_trainer.Sampling"]:
    if unknown := sorted(o.keys() - Options.__annotations__.keys()):
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"unknown option '{unknown[0]}'; the options are {known}")
    for name, value in o.items():
        if isinstance(value, str) and Options.__annotations__[name] in (int, float, bool):
            raise TypeError(f"{name} is the string {value!r}")
    stop = o.get("stop") or ()
    fields = (
        _encoded(o.get("text_field")),
        _encoded(o.get("prompt_field")),
        None,
        _encoded(o.get("system_prompt")),
        False,  # after a skipped row, an answer's index would not be its prompt's
        o.get("streams", 0),
    )
    sampling = (
        o.get("tokens", o.get("max_new_tokens", 500)),
        o.get("temperature", 0),
        o.get("top_k", 0),
        o.get("top_p", 1),
        o.get("min_p", 0),
        o.get("repetition_penalty", 1),
        o.get("seed", 0),
        o.get("ignore_eos", False),
        tuple(text.encode() for text in ([stop] if isinstance(stop, str) else stop)),
        array("i", o.get("stop_ids", ())).tobytes(),
    )
    return fields, sampling


class Model:
    """A stored model. Calls release the GIL, and run one at a time."""

    def __init__(
        self,
        path: PathName,
        *,
        precision: Precision | None = None,
        base: PathName | None = None,
        threads: int = 0,
        verbose: bool = True,
    ) -> None:
        self._path, self._base = os.fsencode(path), None if base is None else os.fsencode(base)
        self._precision, self._threads, self._verbose = precision, threads, verbose
        self._opened: dict[str, object] = {}
        self._lock, self._is_busy = threading.RLock(), False
        with self._using("auto"):  # a wrong path is refused now, and by the name that was given
            self._path = os.fsencode(Path(path).absolute())
            self._base = None if base is None else os.fsencode(Path(base).absolute())

    @contextmanager
    def _using(self, default_precision: Precision) -> Iterator[object]:
        precision = self._precision or default_precision
        with self._lock:
            if self._is_busy:
                raise RuntimeError("a callback cannot use the model that is calling it")
            if precision not in self._opened:
                opened = _trainer.open_model(self._path, self._base, precision, self._threads)
                self._opened[precision] = opened
            self._is_busy = True
            try:
                yield self._opened[precision]
            finally:
                self._is_busy = False

    @overload
    def generate(self, prompts: str, **options: "Unpack[Options]") -> str: ...  # type: ignore[overload-overlap]
    @overload
    def generate(
        self, prompts: Iterable[str | Row] | os.PathLike[str], **options: "Unpack[Options]"
    ) -> list[str]: ...
    def generate(
        self, prompts: str | Iterable[str | Row] | os.PathLike[str], **options: "Unpack[Options]"
    ) -> str | list[str]:
        """Answers one prompt; or a list of prompts or rows, or the file at a `pathlib.Path`.

        An exception has the answers so far in its attribute `answers`.
        """
        is_one = isinstance(prompts, str)
        if (
            isinstance(prompts, str)
            and prompts.endswith(DATA_ENDINGS)
            and os.access(prompts, os.R_OK)
        ):
            warnings.warn("a string is a prompt; pass a file as a pathlib.Path", stacklevel=2)
        if isinstance(prompts, os.PathLike):
            data: bytes | tuple[bytes, ...] = os.fsencode(prompts)
        else:
            rows = [prompts] if isinstance(prompts, str) else prompts
            data = tuple(each_row("prompts", rows, takes_texts=True))
        fields, sampling = _convert(options)
        answers: list[str] = []
        display = Display(options.get("callback"), self._verbose, only_warnings=is_one)
        try:
            with self._using("auto") as model, display:
                _trainer.generate(model, data, fields, sampling, display, answers.append)
        except BaseException as error:
            vars(error)["answers"] = answers
            raise
        return "".join(answers) if is_one else answers

    def chat(
        self,
        messages: str | Sequence[Row],
        *,
        tools: Sequence[Row] = (),
        on_text: Callable[[str], object] | None = None,
        **options: "Unpack[Options]",
    ) -> str:
        """Returns the assistant's next turn, and streams it to `on_text`.

        A call that continues the last conversation computes only what is new.
        """
        listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        fields, sampling = _convert(options)
        pieces: list[str] = []

        def take(text: str) -> None:
            pieces.append(text)
            if on_text:
                on_text(text)

        conversation = json_of({"messages": listed, "tools": tools})
        with self._using("auto") as model:
            display = Display(options.get("callback"), self._verbose, only_warnings=True)
            _trainer.chat(model, conversation, fields, sampling, display, take)
        return "".join(pieces)

    def evaluate(
        self,
        data: Data,
        *,
        generate: bool = False,
        prompt_field: str | None = None,
        completion_field: str | None = None,
        system_prompt: str | None = None,
        text_field: str | None = None,
        skip_bad_rows: bool = False,
        sequence_length: int = 0,
        val_tokens: int = 0,
        raw_bytes: bool = False,
        callback: Callback | None = None,
    ) -> Scores:
        """As `orthic eval`, on a path or on rows."""
        fields = (
            _encoded(text_field),
            _encoded(prompt_field),
            _encoded(completion_field),
            _encoded(system_prompt),
            skip_bad_rows,
            0,
        )
        display = Display(callback, self._verbose)
        with path_of("data", data) as path, self._using("fp32") as model, display:
            matches = _trainer.exact_match(model, path, fields, display) if generate else None
            loss, perplexity, bits, tokens = _trainer.score(
                model, path, fields, sequence_length, val_tokens, raw_bytes, display
            )
        scores = Scores(loss=loss, perplexity=perplexity, bits_per_byte=bits, tokens=tokens)
        if matches:
            scores["exact_match"], scores["confusions"] = matches
        return scores

    def export(
        self,
        out: PathName,
        *,
        type: Literal["f16", "bf16", "q8_0", "q4_0"] | None = None,
        overwrite: bool = False,
    ) -> None:
        """As `orthic export`. It reads the weights from the model's folder again."""
        with Display(None, self._verbose) as display:
            _trainer.export_model(
                self._path, os.fsencode(out), type, self._base, self._threads, overwrite, display
            )


def load(
    path: PathName,
    *,
    precision: Precision | None = None,
    base: PathName | None = None,
    threads: int = 0,
    verbose: bool = True,
) -> Model:
    """Opens a Hugging Face folder, an adapter, a run or a checkpoint.

    Without `precision` it generates in `auto` and evaluates in `fp32`, as the commands do.
    """
    return Model(path, precision=precision, base=base, threads=threads, verbose=verbose)
