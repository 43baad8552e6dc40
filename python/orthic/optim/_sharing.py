"""How ranks share one parameter's update. This follows from shapes, so it needs no messages."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from .._native import Shape
from ._meshes import MeshDim, Meshes, is_dtensor, mesh_dims, placements_of, shape_of, sharded_axes
from ._options import ELEMENTWISE, Options
from ._peers import Peers, chunk_sizes
from ._update import COLUMNS, ROWS, WHOLE, Shard, layout_of, matrices_of


@dataclass(frozen=True)
class DionParamConfig:
    """How Dion lays out one weight. `Dion.param_config` derives it; it is never saved."""

    outer_shard_tensor_dim: int | None = None
    inner_shard_tensor_dim: int | None = None
    outer_shard_mesh_dim: int | None = None
    inner_shard_mesh_dim: int | None = None
    Q_sharded_placements: tuple[Any, ...] | None = None
    Q_inner_unsharded_placements: tuple[Any, ...] | None = None
    is_transposed: bool = False
    compressed_all_reduce: bool = False


@dataclass(frozen=True)
class Sharing:
    options: Options  # for this rank's part
    shard: Shard = WHOLE
    elements: int = 0  # of the whole weight
    replicas: tuple[Peers, ...] = ()  # they hold the same part of the weight
    averaged: tuple[Peers, ...] = ()  # those replicas whose gradients differ
    compressed: bool = False  # they average Dion's factors in place of gradients
    outer: Peers | None = None  # their directions add up, and their factors lie side by side
    split: Peers | None = None  # their directions lie side by side,
    axis: int = 0  # along this axis of each matrix,
    sizes: tuple[int, ...] = ()  # with these lengths
    # What only the rank that gets the whole direction can do:
    split_sizes: tuple[int, ...] | None = None
    selected_count: int = 0
    selection_decay: float = 1


def _replicas(weight: torch.Tensor, meshes: Meshes, transposed: bool) -> tuple[Peers, ...]:
    """A DTensor knows them. Only Dion's replicate_mesh can lie outside the weight's mesh."""
    dims = list(meshes.replicate) if not is_dtensor(weight) or meshes.is_dions else []
    for dim, axis in zip(mesh_dims(weight), sharded_axes(weight, transposed), strict=True):
        if axis is None and not any(map(dim.matches, dims)):
            dims.append(dim)
    return tuple(dim.peers for dim in dims if dim.peers.size > 1)


def _with_selection(whole: Sharing, peers: Peers, is_global: bool) -> Sharing:
    """Dion2's slices lie along the sharded axis."""
    options, sizes = whole.options, whole.sizes
    if is_global:  # every slice travels, and none decays until it is known to be selected
        count = math.ceil(options.fraction * sum(sizes))
        whole = replace(
            whole, options=options._replace(mu=1), selected_count=count, selection_decay=options.mu
        )
    else:
        sizes = tuple(min(size, math.ceil(options.fraction * sizes[0])) for size in sizes)
    shard = whole.shard._replace(selected_count=sizes[peers.rank], axis=ROWS + whole.axis)
    return replace(whole, shard=shard, sizes=sizes)


def _of_muon_family(
    whole: Sharing, shape: Shape, cuts: list[tuple[Peers, int]], scope: str
) -> Sharing:
    options = whole.options
    row_axis = 0 if options.flatten else len(shape) - 2
    cuts = [(peers, axis) for peers, axis in cuts if axis >= row_axis and peers.size > 1]
    if not cuts:
        return whole
    if len(cuts) > 1:
        raise ValueError(
            f"a matrix of shape {list(shape)} is sharded over {len(cuts)} mesh dimensions, "
            f"but {options.name} takes one; use Dion for tensor parallelism beside FSDP"
        )
    peers, axis = cuts[0]
    _, rows, columns = matrices_of(options, shape)
    sizes = chunk_sizes(shape[axis], peers.size)
    if axis == row_axis and options.num_heads > 1:
        if options.num_heads % peers.size:
            raise ValueError(
                f"num_heads is {options.num_heads}, which the {peers.size} ranks that shard "
                "the rows do not divide"
            )
        return replace(whole, options=options._replace(num_heads=options.num_heads // peers.size))
    if axis == row_axis:
        whole = replace(
            whole,
            options=options._replace(split_sizes=None),
            shard=Shard(whole_rows=rows),
            split_sizes=options.split_sizes,
        )
    elif options.name in ("normuon", "nordion2"):
        raise ValueError(
            f"a matrix of shape {list(shape)} (after `transposed`, if that is set) is sharded "
            f"along its columns, but {options.name} needs whole rows; shard the other axis, with "
            "fully_shard's shard_placement_fn"
        )
    else:
        sizes = tuple(size * columns // max(shape[axis], 1) for size in sizes)
        whole = replace(whole, shard=Shard(whole_cols=columns), axis=1)
    whole = replace(whole, split=peers, sizes=sizes)
    selects = options.name in ("dion2", "nordion2")
    return _with_selection(whole, peers, scope == "global") if selects else whole


def _find(wanted: MeshDim | None, dims: tuple[MeshDim, ...], axes: list[int | None]) -> int | None:
    """The dimension of the weight's mesh that is `wanted`, if that shards the weight."""
    return next(
        (i for i, dim in enumerate(dims) if dim.matches(wanted) and axes[i] is not None), None
    )


def q_axes(config: DionParamConfig, mesh_ndim: int) -> tuple[int | None, ...]:
    axes = {config.outer_shard_mesh_dim: 0, config.inner_shard_mesh_dim: 1}
    return tuple(map(axes.get, range(mesh_ndim)))


def dion_config(
    weight: torch.Tensor, options: Options, transposed: bool, meshes: Meshes
) -> DionParamConfig:
    shape = shape_of(weight, transposed)
    layout = layout_of(options, shape)
    rank = layout.q[1] if layout.q else 0
    is_smaller = options.fraction < 1 and sum(shape) * rank < weight.numel()
    config = DionParamConfig(
        is_transposed=not layout.along_rows,
        compressed_all_reduce=meshes.averages_gradients and is_smaller,
    )
    if not is_dtensor(weight):
        return config
    dims, axes = mesh_dims(weight), sharded_axes(weight, transposed)
    outer, inner = _find(meshes.outer, dims, axes), _find(meshes.inner, dims, axes)
    for i, (dim, axis) in enumerate(zip(dims, axes, strict=True)):
        if axis is not None and dim.peers.size > 1 and i not in (outer, inner):
            raise ValueError(
                f"a weight is sharded over dimension {dim.name or i} of its mesh, "
                "which is neither outer_shard_mesh nor inner_shard_mesh"
            )
    if outer is not None and inner is not None and axes[outer] == axes[inner]:
        raise ValueError("outer_shard_mesh and inner_shard_mesh must shard different axes")
    if outer is not None:
        config = replace(config, is_transposed=axes[outer] == 0, outer_shard_mesh_dim=outer)
        config = replace(config, outer_shard_tensor_dim=weight.placements[outer].dim)
    unsharded = placements_of(q_axes(config, len(dims)))
    if inner is not None:
        config = replace(config, is_transposed=axes[inner] == 1, inner_shard_mesh_dim=inner)
        config = replace(config, inner_shard_tensor_dim=weight.placements[inner].dim)
    return replace(
        config,
        Q_sharded_placements=placements_of(q_axes(config, len(dims))),
        Q_inner_unsharded_placements=unsharded,
    )


def _of_dion(
    whole: Sharing, shape: Shape, config: DionParamConfig, dims: tuple[MeshDim, ...]
) -> Sharing:
    outer, inner = (
        dims[i].peers if i is not None and dims[i].peers.size > 1 else None
        for i in (config.outer_shard_mesh_dim, config.inner_shard_mesh_dim)
    )
    return replace(
        whole,
        shard=Shard(shape[0], shape[1], axis=COLUMNS if config.is_transposed else ROWS),
        compressed=config.compressed_all_reduce,
        outer=outer,
        split=inner,
        axis=1,
        sizes=chunk_sizes(shape[config.is_transposed], inner.size) if inner else (),
    )


def sharing_of(
    weight: torch.Tensor, options: Options, transposed: bool, scope: str, meshes: Meshes
) -> Sharing:
    """Raises ValueError if the algorithm cannot take the weight's layout."""
    averaged = tuple(
        dim.peers for dim in meshes.replicate if meshes.averages_gradients and dim.peers.size > 1
    )
    whole = Sharing(options, elements=weight.numel(), averaged=averaged)
    if options.name in ELEMENTWISE:
        return whole
    whole = replace(whole, replicas=_replicas(weight, meshes, transposed))
    shape, dims = shape_of(weight, transposed), mesh_dims(weight)
    if options.name == "dion":
        return _of_dion(whole, shape, dion_config(weight, options, transposed, meshes), dims)
    axes = zip(dims, sharded_axes(weight, transposed), strict=True)
    cuts = [(dim.peers, axis) for dim, axis in axes if axis is not None]
    return _of_muon_family(whole, shape, cuts, scope)
