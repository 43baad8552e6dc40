"""What the tests of several ranks share. All ranks draw the same random numbers."""

import torch
from orthic import _iteration, _native
from orthic.optim._meshes import whole_of
from torch import nn
from torch.distributed.tensor import DTensor, Replicate, Shard


def use_expression(patch, in_float32=True):
    """Sends CPU tensors down the path of other devices."""
    patch.setattr(_native, "handles", lambda tensor: False)
    if in_float32:
        patch.setattr(_iteration, "PLAIN_DTYPE", torch.float32)
        patch.setattr(_iteration, "GRAM_DTYPE", torch.float32)


def cut(whole, mesh, axes):
    """A DTensor that each dimension of the mesh cuts along an axis; without axes, a plain copy."""
    if axes is None:
        return whole.clone()
    placements = [Replicate() if axis is None else Shard(axis) for axis in axes]
    part = whole
    for index, axis in enumerate(axes):
        if axis is not None:
            most = -(-part.shape[axis] // mesh.size(index))
            first = most * mesh.get_local_rank(index)
            part = part.movedim(axis, 0)[first : first + most].movedim(0, axis)
    part = part.clone(memory_format=torch.contiguous_format)
    return DTensor.from_local(part, mesh, placements, shape=whole.shape, stride=whole.stride())


class Twins:
    """Random weights: whole, and as the ranks hold them."""

    def __init__(self, shapes, mesh, axes):
        self.mesh, self.axes = mesh, axes
        self.whole = [nn.Parameter(torch.randn(shape)) for shape in shapes]
        self.shared = [nn.Parameter(cut(w.detach(), mesh, axes)) for w in self.whole]

    def draw_gradients(self, replicas=None):
        """If `replicas` is a mesh, each of its ranks gets its own, and `whole` their mean."""
        count, rank = (replicas.size(), replicas.get_local_rank()) if replicas else (1, 0)
        self.before = [weight.detach().clone() for weight in self.whole]
        for whole, shared in zip(self.whole, self.shared, strict=True):
            grads = torch.randn(count, *whole.shape)
            whole.grad, shared.grad = grads.mean(0), cut(grads[rank], self.mesh, self.axes)

    def assert_same_update(self, tolerance=1e-4):
        for whole, shared, before in zip(self.whole, self.shared, self.before, strict=True):
            error, update = torch.dist(whole_of(shared), whole), torch.dist(whole, before)
            assert error <= tolerance * update, f"{list(whole.shape)}: {error / update:.1e}"

    def assert_same_steps(self, alone, together, replicas=None, tolerance=1e-4):
        for _ in range(3):
            self.draw_gradients(replicas)
            alone.step()
            together.step()
            self.assert_same_update(tolerance)
