"""One parameter's update, as the C core and the PyTorch expression both take it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch  # before the core, so that both use PyTorch's OpenMP runtime

from .. import _core
from .._native import Shape
from ._options import ORIGINAL, RMS_NORM, SPECTRAL_NORM, UNADJUSTED, Options

BY_SHAPE, ROWS, COLUMNS = range(3)


class Shard(NamedTuple):
    """What an orthic_parameter says of the whole matrix, if the weight is a part of it."""

    whole_rows: int = 0
    whole_cols: int = 0
    selected_count: int = 0
    axis: int = BY_SHAPE


WHOLE = Shard()


class Layout(NamedTuple):
    """What the core derives from the options and a weight's shape."""

    variance: Shape | None
    q: Shape | None
    direction: Shape | None
    selected_count: int
    along_rows: bool


def without_tensors(options: Options, shard: Shard, shape: Shape) -> tuple[object, ...]:
    """The start of a parameter for the core, up to a weight that has only a shape.

    It reads no option that lives on a device.
    """
    known = options._replace(
        lr=0 if isinstance(options.lr, torch.Tensor) and not options.lr.is_cpu else options.lr,
        weight_decay=0 if isinstance(options.weight_decay, torch.Tensor) else options.weight_decay,
    )
    return known, shard, 0, 0, (0, 0, tuple(shape), (0,) * len(shape)), None, None, None, None


def layout_of(options: Options, shape: Shape, shard: Shard = WHOLE) -> Layout:
    """Also checks the options."""
    return Layout(*_core.shapes((*without_tensors(options, shard, shape), None, None, None, 0)))


def matrices_of(options: Options, shape: Shape) -> tuple[int, int, int]:
    """How many matrices a weight holds, and their rows and columns."""
    if options.flatten:
        return 1, shape[0], math.prod(shape[1:])
    return math.prod(shape[:-2]) * options.num_heads, shape[-2] // options.num_heads, shape[-1]


def shape_factor(options: Options, rows: int, columns: int) -> float:
    factors = {
        SPECTRAL_NORM: math.sqrt(rows / columns),
        RMS_NORM: 0.2 * math.sqrt(max(rows, columns)),
        UNADJUSTED: 1,
        ORIGINAL: math.sqrt(max(1, rows / columns)),
    }
    return factors[options.adjust_lr]


@dataclass(eq=False)
class Update:
    """An orthic_parameter. Its tensors are this rank's own parts."""

    options: Options
    weight: torch.Tensor
    grad: torch.Tensor
    momentum: torch.Tensor
    variance: torch.Tensor | None
    q: torch.Tensor | None
    steps: torch.Tensor | None  # AdamW's count of this parameter's updates
    group_step: int
    seed: int
    shard: Shard = WHOLE
    direction: torch.Tensor | None = None  # [matrices, rows, columns]
    factor: torch.Tensor | None = None
    factor_norms: torch.Tensor | None = None
    selected: torch.Tensor | None = None

    @property
    def layout(self) -> Layout:
        return layout_of(self.options, self.weight.shape, self.shard)

    def blocks(self, matrices: torch.Tensor) -> Sequence[torch.Tensor]:
        sizes = self.options.split_sizes
        return matrices.split(sizes, -2) if sizes else [matrices]


class Engine(Protocol):
    """Computes the phases of orthic_optimizer_phase."""

    def all_finite(self, updates: Sequence[Update]) -> torch.Tensor:
        """Whether all gradients are finite, as a tensor without axes."""

    def admit(self, finite: torch.Tensor) -> None:
        """Unless `finite` holds, raises FloatingPointError or makes the phases change nothing."""

    def prepare(self, updates: Sequence[Update]) -> None: ...

    def orthogonalize(self, matrices: Sequence[tuple[torch.Tensor, Options]]) -> None:
        """In place, on whole matrices with contiguous rows."""

    def project(self, updates: Sequence[Update]) -> None: ...

    def apply(self, updates: Sequence[Update]) -> None: ...

    @property
    def iteration_dtype(self) -> torch.dtype:
        """Newton-Schulz loses nothing if its input and result travel in this dtype."""
