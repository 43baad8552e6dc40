"""Device meshes and DTensors: which ranks hold which part of a weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import distributed

from ._peers import Peers, chunk_sizes


@dataclass(frozen=True)
class MeshDim:
    peers: Peers
    name: str | None

    def matches(self, other: "MeshDim | None") -> bool:
        """Only their names tell dimensions of one rank apart."""
        return (
            other is not None
            and self.peers.members == other.peers.members
            and (self.peers.size > 1 or self.name == other.name)
        )


def _dims_of(mesh: Any) -> tuple[MeshDim, ...]:
    names = mesh.mesh_dim_names or (None,) * mesh.ndim
    return tuple(MeshDim(Peers.of(mesh.get_group(dim)), name) for dim, name in enumerate(names))


def read_mesh(name: str, mesh: Any, one_dim: bool = True) -> tuple[MeshDim, ...]:
    if mesh is None:
        return ()
    if distributed.is_available() and isinstance(mesh, distributed.ProcessGroup):
        return (MeshDim(Peers.of(mesh), None),)
    if not distributed.is_available() or not isinstance(mesh, distributed.DeviceMesh):
        raise TypeError(
            f"{name} is a {type(mesh).__name__}; it must be a DeviceMesh, a ProcessGroup or None"
        )
    if one_dim and mesh.ndim != 1:
        raise ValueError(
            f"{name} has {mesh.ndim} dimensions; pass the one that shards, like mesh['fs']"
        )
    return _dims_of(mesh)


@dataclass(frozen=True)
class Meshes:
    """Those that an optimizer was given."""

    replicate: tuple[MeshDim, ...] = ()
    outer: MeshDim | None = None
    inner: MeshDim | None = None
    is_dions: bool = False
    averages_gradients: bool = False

    def __post_init__(self) -> None:
        dims = self.all
        if any(dim.matches(other) for i, dim in enumerate(dims) for other in dims[:i]):
            raise ValueError(
                "replicate_mesh, outer_shard_mesh and inner_shard_mesh must be different meshes"
            )

    def __deepcopy__(self, memo: object) -> "Meshes":
        """A copy of an optimizer talks to the same processes."""
        return self

    @property
    def all(self) -> list[MeshDim]:
        return [dim for dim in (*self.replicate, self.outer, self.inner) if dim]


def is_first_rank() -> bool:
    return not (
        distributed.is_available() and distributed.is_initialized() and distributed.get_rank()
    )


def is_dtensor(tensor: torch.Tensor) -> bool:
    return hasattr(tensor, "placements")


def local(tensor: Any) -> Any:
    """This rank's part, on the same memory. None stays None."""
    return tensor.to_local() if is_dtensor(tensor) else tensor


def whole_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.full_tensor() if is_dtensor(tensor) else tensor


def shape_of(weight: torch.Tensor, transposed: bool) -> tuple[int, ...]:
    """Of the whole weight, or of its transpose."""
    shape = tuple(weight.shape)
    return (*shape[:-2], shape[-1], shape[-2]) if transposed else shape


def mesh_dims(weight: torch.Tensor) -> tuple[MeshDim, ...]:
    return _dims_of(weight.device_mesh) if is_dtensor(weight) else ()


def sharded_axes(weight: torch.Tensor, transposed: bool) -> list[int | None]:
    """For each dimension of its mesh, the axis that it cuts in the weight or in its transpose."""
    axes: list[int | None] = []
    for placement in weight.placements if is_dtensor(weight) else ():
        if not placement.is_replicate() and type(placement).__name__ != "Shard":
            raise ValueError(
                f"a weight has the placement {placement!r}, but the matrix algorithms take only "
                "Shard and Replicate; let FSDP and tensor parallelism shard different axes"
            )
        axes.append(None if placement.is_replicate() else placement.dim % weight.dim())
    last = weight.dim() - 1
    swapped = {last: last - 1, last - 1: last} if transposed else {}
    return [None if axis is None else swapped.get(axis, axis) for axis in axes]


@cache
def placements_of(axes: tuple[int | None, ...]) -> tuple[Any, ...]:
    from torch.distributed.tensor import Replicate, Shard  # slow to import, and often not needed

    return tuple(Replicate() if axis is None else Shard(axis) for axis in axes)


def distribute(
    whole: torch.Tensor, weight: torch.Tensor, axes: Sequence[int | None]
) -> torch.Tensor:
    """A tensor that all ranks have, cut along `axes` on the weight's mesh. Sends nothing."""
    if not is_dtensor(weight):
        return whole
    part = whole
    for dim, axis in zip(mesh_dims(weight), axes, strict=True):
        if axis is not None:
            part = part.split(chunk_sizes(part.shape[axis], dim.peers.size), axis)[dim.peers.rank]
    from torch.distributed.tensor import DTensor

    return DTensor.from_local(
        part.clone(memory_format=torch.contiguous_format),
        weight.device_mesh,
        placements_of(tuple(axes)),
        shape=whole.shape,
        stride=whole.stride(),
    )


def placed_like(value: torch.Tensor, model: torch.Tensor) -> torch.Tensor:
    """A whole tensor or a DTensor, laid out as `model` is."""
    if is_dtensor(value) and is_dtensor(model) and value.device_mesh == model.device_mesh:
        is_alike = value.placements == model.placements
        return value if is_alike else value.redistribute(placements=model.placements)
    whole = whole_of(value)
    if not is_dtensor(model):
        return whole
    from torch.distributed.tensor import DTensor, Replicate

    mesh = model.device_mesh
    copies = DTensor.from_local(whole, mesh, [Replicate()] * mesh.ndim)
    return copies.redistribute(placements=model.placements)
