"""Steps and segment products under CUDA graphs."""

import orthic
import pytest
import torch
from test_cuda import DEVICE, distance, needs_gpu
from torch import nn
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR

KINDS = {
    "optim.Muon": orthic.optim.Muon,
    **{name: getattr(orthic, name) for name in ("Muon", "NorMuon", "Dion", "Dion2", "NorDion2")},
}


def started(kind, lr, dtype=torch.float32):
    """Two matrices, and a vector for AdamW, with gradients."""
    torch.manual_seed(0)
    weights = [torch.ones(shape, dtype=dtype, device=DEVICE) for shape in ((24, 40), (24, 40), 9)]
    weights = list(map(nn.Parameter, weights))
    for weight in weights:
        weight.grad = torch.randn(weight.shape).to(weight)
    groups = [{"params": weights[:2]}, {"params": weights[2:], "algorithm": "adamw"}]
    return weights, KINDS[kind](groups, lr=lr)


def moves(weights):
    return torch.cat([1 - weight.detach().float().flatten() for weight in weights])


def captured(optimizer):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        optimizer.step()
    return graph


@needs_gpu
@pytest.mark.parametrize("kind", KINDS)
def test_a_tensor_rate_follows_its_scheduler_in_a_graph(kind):
    results = []
    for captures in (False, True):
        weights, optimizer = started(kind, torch.tensor(0.1, device="cuda"))
        scheduler = orthic.build_scheduler(
            "linear_decay_with_warmup", optimizer, t_warmup=3, t_max=6
        )
        optimizer.step()
        step = captured(optimizer).replay if captures else optimizer.step
        for _ in range(5):
            scheduler.step()
            step()
        results.append(moves(weights))
    assert distance(*results) < 1e-3


@needs_gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_what_a_graph_would_freeze_is_refused():
    _, optimizer = started("optim.Muon", 0.1)
    with pytest.raises(ValueError, match="take one step before"):
        captured(optimizer)
    optimizer.step()
    LambdaLR(optimizer, lambda step: 1 / (1 + step))
    with pytest.raises(ValueError, match="would freeze this lr"):
        captured(optimizer)


@pytest.mark.parametrize("kind", KINDS)
def test_the_wrapper_takes_the_steps_of_what_it_wraps(kind):
    results = []
    for wraps in (False, True):
        weights, optimizer = started(kind, 0.1)
        optimizer = orthic.CudaGraphOptimizer(optimizer, warmup_steps=2) if wraps else optimizer
        scheduler = OneCycleLR(optimizer, 0.1, 14, cycle_momentum=False)
        for step in range(12):
            optimizer.zero_grad(set_to_none=False)
            for weight in weights:
                weight.grad = weight.grad.clone() if step == 4 else weight.grad
                weight.grad.normal_()
            optimizer.param_groups[0]["weight_decay"] = 0.5 if step >= 7 else 0
            if step == 9:
                optimizer.load_state_dict(optimizer.state_dict())
            optimizer.step()
            scheduler.step()
        results.append((moves(weights), optimizer.param_groups[0].get("step")))
    assert distance(results[0][0], results[1][0]) < 1e-3 and results[0][1] == results[1][1]
    assert (optimizer._graph is not None) == (DEVICE == "cuda")


def test_sixteen_bit_weights_move_in_a_graph_as_float32_does():
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        weights, optimizer = started("optim.Muon", 1e-3, dtype)
        optimizer = orthic.CudaGraphOptimizer(optimizer, warmup_steps=1)
        for _ in range(200):
            optimizer.step()
        results.append(moves(weights))
    assert distance(results[1], results[0]) < 0.5  # frozen draws would give more than 2


def test_the_wrapper_keeps_gradients_and_names_bad_arguments():
    weights, inner = started("Muon", 0.1)
    with pytest.warns(UserWarning, match="frees none"):
        orthic.CudaGraphOptimizer(inner).zero_grad(set_to_none=True)
    assert not weights[0].grad.any()
    with pytest.raises(ValueError, match="warmup_steps"):
        orthic.CudaGraphOptimizer(inner, 0)
    with pytest.raises(TypeError, match=r"torch\.optim\.Optimizer"):
        orthic.CudaGraphOptimizer(weights)


@pytest.mark.skipif(not hasattr(torch.Tag, "cudagraph_unsafe"), reason="PyTorch 2.8 has the tag")
def test_the_segment_operators_are_tagged():
    orthic.segment_mm  # noqa: B018  (registers them)
    for operator in (torch.ops.orthic.segment_mm, torch.ops.orthic.segment_outer):
        assert torch.Tag.cudagraph_unsafe in operator.default.tags


@needs_gpu
@pytest.mark.parametrize("lengths_device", ["cpu", "cuda"])
def test_compiled_graphs_never_freeze_lengths(lengths_device):
    def loss_of(a, b, lengths):
        return orthic.segment_mm(a.sin(), b, lengths).cos().sum()

    compiled = torch.compile(loss_of, mode="reduce-overhead")
    a, b = (torch.randn(size, device="cuda", requires_grad=True) for size in ((8, 4), (2, 4, 4)))
    for first in range(1, 7):
        lengths = torch.tensor([first, 8 - first], device=lengths_device)
        torch.compiler.cudagraph_mark_step_begin()
        ours, right = (torch.autograd.grad(f(a, b, lengths), (a, b)) for f in (compiled, loss_of))
        assert max(map(distance, ours, right)) < 1e-5
