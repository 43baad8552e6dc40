"""The collectives of a step. Each moves many tensors in one message."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import distributed

Parcels = Sequence[Sequence[torch.Tensor]]  # for each rank, some tensors


def chunk_sizes(size: int, count: int) -> tuple[int, ...]:
    """As DTensor cuts an axis: the last chunks may be short or empty."""
    most = -(-size // count)
    return tuple(max(0, min(most, size - most * index)) for index in range(count))


def _lengths(parcels: Parcels) -> list[int]:
    return [sum(tensor.numel() for tensor in parcel) for parcel in parcels]


def _places(buffer: torch.Tensor, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Views of the buffer's start, one after another, in the tensors' shapes."""
    sizes = [tensor.numel() for tensor in tensors]
    pieces = buffer[: sum(sizes)].split(sizes) if sizes else ()
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]


def _pack(buffer: torch.Tensor, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    if tensors:
        torch._foreach_copy_(_places(buffer, tensors), tensors)
    return buffer


def _unpack(buffer: torch.Tensor, tensors: Sequence[torch.Tensor]) -> None:
    if tensors:
        torch._foreach_copy_(tensors, _places(buffer, tensors))


@dataclass(frozen=True)
class Peers:
    """A process group. An empty tensor, `wire`, gives the dtype and the device of a message."""

    group: "distributed.ProcessGroup"
    rank: int
    size: int

    @classmethod
    def of(cls, group: "distributed.ProcessGroup") -> "Peers":
        return cls(group, distributed.get_rank(group), distributed.get_world_size(group))

    @property
    def members(self) -> list[int]:
        return list(distributed.get_process_group_ranks(self.group))

    def all_to_all(self, outgoing: Parcels, incoming: Parcels, wire: torch.Tensor) -> None:
        """Sends outgoing[r] to rank r, and overwrites incoming[r] with what rank r sends."""
        sent_lengths, lengths = _lengths(outgoing), _lengths(incoming)
        sent = _pack(wire.new_empty(sum(sent_lengths)), [t for each in outgoing for t in each])
        received = wire.new_empty(sum(lengths))
        distributed.all_to_all_single(received, sent, lengths, sent_lengths, group=self.group)
        _unpack(received, [t for each in incoming for t in each])

    def all_gather(self, parcels: Parcels, wire: torch.Tensor) -> None:
        """Overwrites each parcels[r] with rank r's. Its own too, so all ranks round alike."""
        lengths = _lengths(parcels)
        buffers = [wire.new_empty(length) for length in lengths]
        _pack(buffers[self.rank], parcels[self.rank])
        pending = [
            distributed.broadcast(buffer, member, group=self.group, async_op=True)
            for buffer, member in zip(buffers, self.members, strict=True)
            if buffer.numel()
        ]
        for transfer in pending:
            transfer.wait()
        for buffer, parcel in zip(buffers, parcels, strict=True):
            _unpack(buffer, parcel)

    def sums(self, tensors: Sequence[torch.Tensor], scale: float = 1) -> list[torch.Tensor]:
        """New tensors, in float32 or more, with the sums over ranks of `scale` times the given."""
        is_double = any(tensor.dtype == torch.float64 for tensor in tensors)
        dtype = torch.float64 if is_double else torch.float32
        buffer = _pack(tensors[0].new_empty(_lengths([tensors]), dtype=dtype), tensors)
        distributed.all_reduce(buffer.mul_(scale), group=self.group)
        return [
            place if tensor.dtype == torch.float64 else place.float()
            for place, tensor in zip(_places(buffer, tensors), tensors, strict=True)
        ]

    def maximize(self, tensor: torch.Tensor) -> None:
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX, group=self.group)
