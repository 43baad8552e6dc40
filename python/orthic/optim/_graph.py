"""Replays an optimizer's step as a CUDA graph, which spares the host its many launches."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from ._meshes import local
from ._optimizer import Group, Optimizer, unscale, weights_of
from ._options import count_of
from ._signals import handlers_deferred

_NOT_FROZEN = ("params", "param_names", "lr", "step")


def _place_of(tensor: object) -> object:
    if not isinstance(tensor, torch.Tensor):
        return repr(tensor)
    part = local(tensor)
    return part.data_ptr(), part.stride(), float(part) if part.is_cpu else None


class CudaGraphOptimizer(torch.optim.Optimizer):
    """Steps as usual `warmup_steps` times, then captures a step and replays it.

    The rates may change freely. If another setting changes or a gradient moves, the steps are
    ordinary ones until two in a row are alike. Weights off the GPU always take ordinary steps.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, warmup_steps: int = 10) -> None:
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise TypeError(f"optimizer is {optimizer!r}; it must be a torch.optim.Optimizer")
        self.optimizer = optimizer
        self.warmup_steps = count_of("warmup_steps", warmup_steps, least=1)
        self._ordinary_steps, self._has_warned = 0, False
        self._graph: torch.cuda.CUDAGraph | None = None
        self._frozen: list[object] = []
        self._rates: list[torch.Tensor] = []

    def __getattr__(self, name: str) -> Any:
        """Groups, state, defaults and hooks are the wrapped optimizer's."""
        if name == "optimizer":
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.optimizer, self.warmup_steps)

    def state_dict(self) -> dict[str, Any]:
        return dict(self.optimizer.state_dict())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state_dict)
        self._graph, self._frozen = None, []

    def add_param_group(self, param_group: Group) -> None:
        self.optimizer.add_param_group(param_group)

    def zero_grad(self, set_to_none: bool = False) -> None:
        """Keeps the gradients' memory, which the graph reads."""
        if set_to_none and not self._has_warned:
            self._has_warned = True
            warnings.warn("CudaGraphOptimizer zeroes gradients, and frees none", stacklevel=2)
        self.optimizer.zero_grad(set_to_none=False)

    def _what_a_graph_freezes(self) -> list[object]:
        frozen: list[object] = []
        for group in self.param_groups:
            frozen += (_place_of(group[key]) for key in group if key not in _NOT_FROZEN)
            frozen += (_place_of(each) for w in group["params"] for each in (w, w.grad))
        return frozen

    def _capture(self, device: torch.device) -> torch.cuda.CUDAGraph:
        """Capturing computes nothing, so the groups get back their counts."""
        graph, groups = torch.cuda.CUDAGraph(), self.param_groups
        kept = [{key: group[key] for key in ("lr", "step") if key in group} for group in groups]
        self._rates = [torch.zeros((), device=device) for _ in groups]
        try:
            for group, rate in zip(groups, self._rates, strict=True):
                group["lr"] = rate
            with torch.cuda.device(device), torch.cuda.graph(graph):
                self.optimizer.step()
        finally:
            for group, keys in zip(groups, kept, strict=True):
                group |= keys
        return graph

    def _replay(self, graph: torch.cuda.CUDAGraph) -> None:
        for group, rate in zip(self.param_groups, self._rates, strict=True):
            rate.fill_(group["lr"].reshape(()) if torch.is_tensor(group["lr"]) else group["lr"])
        with handlers_deferred():
            graph.replay()
            Optimizer._count_step(self.optimizer)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        unscale(self)
        device, *others = {weight.device for weight in weights_of(self)} or {torch.device("cpu")}
        frozen = self._what_a_graph_freezes() if device.type == "cuda" and not others else []
        if frozen and frozen == self._frozen and self._ordinary_steps >= self.warmup_steps:
            self._graph = self._graph or self._capture(device)
            self._replay(self._graph)
        else:
            self._graph, self._frozen = None, frozen
            self.optimizer.step()
            self._ordinary_steps += 1
        return loss
