"""Brings each matrix whole to one rank, its owner, and takes the result back to all that need it.

Each stage is a context. It yields what this rank has to work on, and on leaving hands the results
back. Stages nest, one for each dimension of the mesh.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch

from .._native import Shape
from ._options import Options
from ._peers import Peers
from ._sharing import Sharing
from ._update import Update, shape_factor

Orthogonalizer = Callable[[Sequence[tuple[torch.Tensor, Options]]], None]


class _Matrix(NamedTuple):
    values: torch.Tensor  # this rank's part
    whole: Shape
    sharing: Sharing


def _assign_owners(matrices: Sequence[_Matrix], count: int) -> list[list[_Matrix]]:
    """The largest first, each to the rank with the least work. Every rank gets the same result."""

    def work(matrix: _Matrix) -> int:
        return math.prod(matrix.whole) * min(matrix.whole)

    by_owner: list[list[_Matrix]] = [[] for _ in range(count)]
    loads = [0] * count
    for matrix in sorted(matrices, key=work, reverse=True):
        owner = loads.index(min(loads))
        by_owner[owner].append(matrix)
        loads[owner] += work(matrix)
    return by_owner


def _values(by_owner: Sequence[Sequence[_Matrix]]) -> list[list[torch.Tensor]]:
    return [[matrix.values for matrix in owned] for owned in by_owner]


@contextmanager
def _among_copies(
    matrices: Sequence[_Matrix], peers: Peers, wire: torch.Tensor, scale: float | None
) -> Iterator[Sequence[_Matrix]]:
    """With a scale, the ranks' values differ, and the owner starts from their scaled sum."""
    by_owner = _assign_owners(matrices, peers.size)
    own = by_owner[peers.rank]
    if scale is not None:
        terms = [m.values.new_empty(peers.size, *m.values.shape) for m in own]
        incoming = [[each[rank] for each in terms] for rank in range(peers.size)]
        peers.all_to_all(_values(by_owner), incoming, wire)
        for matrix, each in zip(own, terms, strict=True):
            torch.sum(each.mul_(scale), 0, out=matrix.values)
    yield own
    peers.all_gather(_values(by_owner), wire)


@contextmanager
def _among_shards(
    matrices: Sequence[_Matrix], peers: Peers, wire: torch.Tensor
) -> Iterator[Sequence[_Matrix]]:
    by_owner = _assign_owners(matrices, peers.size)
    own = [m._replace(values=m.values.new_empty(m.whole)) for m in by_owner[peers.rank]]
    cut = [m.values.split(m.sharing.sizes, m.sharing.axis) for m in own]
    parts = [[each[rank] for each in cut] for rank in range(peers.size)]
    peers.all_to_all(_values(by_owner), parts, wire)
    yield own
    peers.all_to_all(parts, _values(by_owner), wire)


@contextmanager
def _at_the_owner(matrix: _Matrix) -> Iterator[Sequence[torch.Tensor]]:
    """Yields what is to be orthogonalized: the matrix, its blocks, or its largest slices."""
    values, (rows, columns), sharing = matrix
    if sharing.selected_count:
        places = values.abs().sum(1 - sharing.axis).topk(sharing.selected_count).indices
        chosen = values.index_select(sharing.axis, places)
        yield [chosen]
        values.zero_().index_copy_(sharing.axis, places, chosen)
    elif sharing.split_sizes:
        blocks = values.split(sharing.split_sizes)
        yield blocks
        whole_factor = shape_factor(sharing.options, rows, columns)
        for block in blocks:
            block.mul_(shape_factor(sharing.options, len(block), columns) / whole_factor)
    else:
        yield [values]


def _matrices_of(update: Update, sharing: Sharing) -> Iterator[_Matrix]:
    for matrix in () if update.direction is None else update.direction:
        for block in update.blocks(matrix):
            whole = list(block.shape)
            if sharing.split:
                whole[sharing.axis] = sum(sharing.sizes)
            if all(whole):
                yield _Matrix(block, tuple(whole), sharing)


def _follow_route(
    matrices: Sequence[_Matrix], wire: torch.Tensor, orthogonalize: Orthogonalizer
) -> None:
    """A rank that owns no matrix skips the later stages, and so do its peers in those stages."""
    route = matrices[0].sharing
    with ExitStack() as stages:
        for peers in route.replicas:
            scale = 1 / peers.size if route.compressed and peers in route.averaged else None
            if matrices:
                matrices = stages.enter_context(_among_copies(matrices, peers, wire, scale))
        if route.outer and matrices:
            matrices = stages.enter_context(_among_copies(matrices, route.outer, wire, 1))
        if route.split and matrices:
            matrices = stages.enter_context(_among_shards(matrices, route.split, wire))
        orthogonalize(
            [
                (part, matrix.sharing.options)
                for matrix in matrices
                for part in stages.enter_context(_at_the_owner(matrix))
            ]
        )


def orthogonalize_once(
    updates: Sequence[tuple[Update, Sharing]],
    orthogonalize: Orthogonalizer,
    iteration_dtype: torch.dtype,
) -> None:
    """Replaces the updates' directions in place."""
    routes: dict[tuple[Any, ...], list[_Matrix]] = defaultdict(list)
    for u, s in updates:
        if u.direction is not None:
            keeps_dtype = u.options.name == "dion" or u.direction.dtype == torch.float64
            dtype = u.direction.dtype if keeps_dtype else iteration_dtype
            route = dtype, u.direction.device, s.replicas, s.compressed, s.outer, s.split
            routes[route] += _matrices_of(u, s)
    for (dtype, device, *_), matrices in routes.items():
        if matrices:
            _follow_route(matrices, torch.empty(0, dtype=dtype, device=device), orthogonalize)
