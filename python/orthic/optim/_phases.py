"""A step as a sequence of phases, with the messages between ranks that go between them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import torch

from .._iteration import norm, quotient
from ._owners import Orthogonalizer, orthogonalize_once
from ._peers import Peers, chunk_sizes
from ._sharing import Sharing
from ._update import Engine, Update, matrices_of

Shared = tuple[Update, Sharing]

# Bounds memory: the weight elements per rank whose directions exist at one time.
ROUND_ELEMENTS = 2**25


def all_ranks_finite(
    finite: torch.Tensor, updates: Sequence[Update], process_groups: Iterable[Peers]
) -> torch.Tensor:
    """Whether the gradients of all ranks are finite."""
    with_gradients = hash(tuple(u.seed for u in updates)) >> 1
    votes = finite.logical_not().long()[None]
    if finite.is_cpu:  # reading the votes on a GPU would make the host wait
        votes = torch.cat([votes, votes.new_tensor([with_gradients, -with_gradients])])
    for peers in process_groups:
        peers.maximize(votes)
    if finite.is_cpu and votes[1] != -votes[2]:
        raise ValueError(
            "the ranks have gradients for different parameters; give the unused ones zeros"
        )
    return votes[0] == 0


def _rounds(shared: Sequence[Shared], ranks: int) -> Iterator[list[Shared]]:
    """Weights of one size stay together, so that they can be orthogonalized as a batch."""
    batch: list[Shared] = []
    elements = 0
    for update, sharing in sorted(shared, key=lambda pair: pair[1].elements):
        batch.append((replace(update), sharing))  # a copy, whose direction ends with the round
        elements += sharing.elements
        if elements >= ROUND_ELEMENTS * ranks:
            yield batch
            batch, elements = [], 0
    if batch:
        yield batch


def _all_reduce(
    shared: Sequence[Shared],
    field: str,
    over: Callable[[Sharing], Iterable[Peers | None]],
    average: bool = False,
) -> None:
    """Points a field of each update at its sum over some ranks."""
    members = defaultdict(list)
    for update, sharing in shared:
        for peers in filter(None, over(sharing)):
            members[peers].append(update)
    for peers, updates in members.items():
        sums = peers.sums([getattr(u, field) for u in updates], 1 / peers.size if average else 1)
        for update, total in zip(updates, sums, strict=True):
            setattr(update, field, total)


@contextmanager
def _with_all_columns_of_q(shared: Sequence[Shared]) -> Iterator[None]:
    """Dion stores Q cut by columns over the inner mesh, but computes with all of them."""
    cut = [(u, u.q, s.split) for u, s in shared if u.q is not None and s.split]
    parts = []
    for u, own, peers in cut:
        u.q = own.new_empty(u.layout.q)
        parts.append(u.q.split(chunk_sizes(u.q.shape[1], peers.size), 1))
        parts[-1][peers.rank].copy_(own)
    if cut:
        dtype = max((own.dtype for _, own, _ in cut), key=lambda dtype: dtype.itemsize)
        cut[0][2].all_gather(list(zip(*parts, strict=True)), cut[0][1].new_empty(0, dtype=dtype))
    yield
    for (_, own, peers), columns in zip(cut, parts, strict=True):
        own.copy_(columns[peers.rank])


def _complete_factors(shared: Sequence[Shared]) -> None:
    dions = [(u, s) for u, s in shared if u.factor is not None]
    _all_reduce(dions, "factor", lambda s: [s.split])
    _all_reduce(dions, "factor", lambda s: s.averaged if s.compressed else (), average=True)
    factors = [(u, u.factor) for u, s in dions if s.outer and u.factor is not None]
    for u, factor in factors:
        u.factor_norms = factor.double().square().sum(1)  # which float32 might not hold
    _all_reduce(dions, "factor_norms", lambda s: [s.outer])
    for u, factor in factors:
        u.factor_norms = torch.sqrt(u.factor_norms).to(factor.dtype)


def _start_next_power_iteration(updates: Sequence[Update]) -> None:
    """For a further round of Dion's power iteration, in which R with unit columns is Q."""
    for u in updates:
        if u.factor is not None and u.direction is not None and u.factor.numel():
            lengths = norm(u.factor, (1,)) if u.factor_norms is None else u.factor_norms[:, None]
            momentum = u.momentum.mT if u.layout.along_rows else u.momentum
            u.direction[0] = quotient(u.factor, lengths) @ momentum.to(u.factor.dtype)
        elif u.direction is not None:
            u.direction.zero_()


@contextmanager
def _with_owners_selection(u: Update, sharing: Sharing, finite: torch.Tensor) -> Iterator[None]:
    """Only the slices that did not come back as zeros may decay, in momentum and in variance."""
    is_selected = torch.ne(u.direction, 0).any(2 - sharing.axis, keepdim=True) & finite
    before = None if u.variance is None else u.variance.clone()
    yield
    momentum = u.momentum.reshape(matrices_of(u.options, u.momentum.shape))
    decayed = torch.where(is_selected, sharing.selection_decay * momentum, momentum)
    u.momentum.copy_(decayed.reshape(u.momentum.shape))
    if u.variance is not None:
        u.variance.copy_(torch.where(is_selected.reshape(u.variance.shape), u.variance, before))


def step(
    engine: Engine,
    shared: Sequence[Shared],
    finite: torch.Tensor,
    orthogonalize: Orthogonalizer,
    ranks: int,
    power_iters: int,
) -> None:
    """`finite` is the result of all_ranks_finite, and `ranks` is how many share the work."""
    engine.admit(finite)
    for batch in _rounds(shared, ranks):
        updates = [update for update, _ in batch]
        _all_reduce(batch, "grad", lambda s: () if s.compressed else s.averaged, average=True)
        with ExitStack() as afterwards:
            afterwards.enter_context(_with_all_columns_of_q(batch))
            engine.prepare(updates)
            for done in range(power_iters):
                if done:
                    _start_next_power_iteration(updates)
                orthogonalize_once(batch, orthogonalize, engine.iteration_dtype)
                engine.project(updates)
                _complete_factors(batch)
            for update, sharing in batch:
                if sharing.selected_count:
                    afterwards.enter_context(_with_owners_selection(update, sharing, finite))
            engine.apply(updates)
