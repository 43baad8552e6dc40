"""The CUDA paths: on a GPU with ORTHIC_TEST_GPU set, and else through the stand-in for cuBLAS."""

import ctypes
import os
import subprocess
import threading
import weakref
from copy import deepcopy
from operator import attrgetter
from pathlib import Path

import orthic
import pytest
import torch
from orthic import _cuda, segments
from orthic.float8 import Float8LinearConfig, convert_to_float8_training
from sharded import use_expression
from torch import nn

ROOT = Path(__file__).parents[2]
HAS_GPU = "ORTHIC_TEST_GPU" in os.environ
DEVICE = "cuda" if HAS_GPU else "cpu"
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU; make test-gpu runs it")
needs_stand_in = pytest.mark.skipif(HAS_GPU, reason="steers the stand-in")


class Controls(ctypes.Structure):
    """The start of stand_in_controls."""

    _fields_ = (
        ("calls_to_failure", ctypes.c_int),
        *((name, ctypes.c_bool) for name in ("miscomputes", "refuses", "captures", "is_eager")),
        *((name, ctypes.c_int) for name in ("violations", "singles", "batches", "groups")),
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "stand_in.so"
    sources = ROOT.glob("tests/cuda/stand_in/*.c")
    flags = "-O1", "-shared", "-fPIC", "-Iinclude", "-Isrc"
    subprocess.run(["cc", *flags, *sources, "-lm", "-o", path], cwd=ROOT, check=True)
    loaded = ctypes.CDLL(str(path))
    loaded.stand_in_adopt.restype = ctypes.c_uint64
    return loaded


@pytest.fixture
def stand_in(request, monkeypatch):
    """Makes CPU tensors pass for those of a GPU. None on a real one."""
    if HAS_GPU:
        yield None
        return
    library = request.getfixturevalue("library")

    def adopted(tensor):
        storage = tensor.untyped_storage()
        start, size = ctypes.c_void_p(storage.data_ptr()), ctypes.c_size_t(storage.nbytes())
        return library.stand_in_adopt(start, size, 0) + tensor.data_ptr() - storage.data_ptr()

    controls = Controls.in_dll(library, "stand_in")
    controls.is_eager, controls.miscomputes = True, False
    for variable in ("ORTHIC_CUDA_DRIVER", "ORTHIC_CUBLAS"):
        monkeypatch.setenv(variable, library._name)
    for name, value in (
        ("gpu_of", lambda _: 0),
        ("stream_of", lambda _: 7),
        ("address_of", adopted),
        ("_device", lambda _: "cpu"),
    ):
        monkeypatch.setattr(_cuda, name, value)
    monkeypatch.setattr(_cuda, "_per_thread", threading.local())
    _cuda._works.cache_clear()
    yield controls
    _cuda._works.cache_clear()
    assert controls.violations == 0


def distance(ours, right):
    return float(
        torch.dist(ours.detach().cpu().double(), right.detach().cpu().double())
        / right.detach().norm()
    )


def leaves(*shapes, dtype=torch.float32):
    return [torch.randn(shape, dtype=dtype, device=DEVICE, requires_grad=True) for shape in shapes]


@pytest.mark.filterwarnings("error:Orthic uses PyTorch")
@pytest.mark.parametrize("grouped", [None, True, False])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_segments_match_float64(stand_in, dtype, grouped):
    lengths = torch.tensor([8, 0, 3, 16, 1, 8])
    a, b, bias = leaves((36, 32), (6, 8, 16), (6, 8), dtype=dtype)
    inputs = a[:, ::2], b.mT, bias if grouped else bias[0]
    doubles = [x.cpu().double() for x in inputs]
    ours = orthic.segment_mm(*inputs[:2], lengths.to(DEVICE), grouped, bias=inputs[2])
    right = segments._product_in_pytorch(*doubles[:2], lengths, doubles[2])
    dc = torch.randn(8, dtype=dtype).expand(36, 8)
    got = ours, *torch.autograd.grad(ours, inputs, dc.to(DEVICE))
    expected = right, *torch.autograd.grad(right, doubles, dc.double())
    assert max(map(distance, got, expected)) < TOLERANCES[dtype]
    assert not got[2][1].any()


def test_second_derivatives_and_mole(stand_in):
    inputs = leaves((5, 2), (3, 2, 3), dtype=torch.float64)
    assert torch.autograd.gradgradcheck(
        lambda a, b: orthic.segment_mm(a, b, [2, 0, 3], True), inputs
    )
    (coefficients, x), sizes = leaves((5, 4), (9, 2, 6)), torch.tensor([2, 1, 3, 1, 2])
    layer = orthic.nn.MOLE(4, 6, 7, orthic.nn.MOLEGlobals(coefficients, sizes), True).to(DEVICE)
    blends = torch.einsum("se,eoi->soi", coefficients, layer.weights)
    right = x @ blends.repeat_interleave(sizes.to(DEVICE), 0).mT + layer.bias
    assert distance(layer(x), right) < 1e-5
    groups = stand_in.groups if stand_in else None
    layer(x, use_grouped_gemm=False)
    layer(x)
    assert not stand_in or stand_in.groups == groups + 1


@needs_stand_in
def test_a_wrong_library_is_warned_of_once_and_avoided(stand_in, recwarn):
    stand_in.miscomputes = True
    a, b = leaves((3, 2), (1, 2, 4))
    for _ in range(2):
        torch.testing.assert_close(orthic.segment_mm(a, b, [3]), a @ b[0])
    (warning,) = recwarn.list
    assert "known product of float32 wrong" in str(warning.message)


@needs_stand_in
def test_a_later_failure_is_raised(stand_in):
    a, b = leaves((3, 2), (1, 2, 4))
    orthic.segment_mm(a, b, [3])
    stand_in.calls_to_failure = 2
    with pytest.raises(RuntimeError, match="cublasGemmEx failed on cuda:0"):
        orthic.segment_mm(a, b, [3])


def test_scratch_is_pytorchs_memory(stand_in, monkeypatch):
    (a, b, bias), empty, scratch = leaves((3, 2), (1, 2, 4), (4,)), torch.empty, []

    def watched(*size, **keys):
        made = empty(*size, **keys)
        scratch.extend([weakref.ref(made)] * (made.dtype == torch.uint8))
        return made

    def exhausted(gpu):
        raise torch.OutOfMemoryError("no room")

    monkeypatch.setattr(torch, "empty", watched)
    torch.testing.assert_close(orthic.segment_mm(a, b, [3], bias=bias), a @ b[0] + bias)
    assert scratch and all(each() is None for each in scratch)
    monkeypatch.setattr(_cuda, "_device", exhausted)
    with pytest.raises(torch.OutOfMemoryError, match="no room"):
        orthic.segment_mm(a, b, [3], bias=bias)


def test_operands_on_different_devices_are_named():
    a, b = leaves((3, 2), (1, 2, 4))
    with pytest.raises(ValueError, match=f"B is on meta, but A is on {DEVICE}"):
        orthic.segment_mm(a, b.to("meta"), [3])


@pytest.mark.filterwarnings("error:Orthic uses PyTorch")
@pytest.mark.parametrize("use_cublas", [False, True])
@pytest.mark.parametrize("kind", ["Muon", "NorMuon", "Dion2", "NorDion2"])
def test_optimizers_take_cublas_on_request(stand_in, monkeypatch, kind, use_cublas):
    grads = [torch.randn(shape) for shape in ((24, 64), (24, 64), (70, 20), (2, 16, 20))]

    def update(device, **keys):
        weights = [nn.Parameter(torch.zeros_like(grad, device=device)) for grad in grads]
        for weight, grad in zip(weights, grads, strict=True):
            weight.grad = grad.to(device, copy=True)
        getattr(orthic, kind)(weights, lr=1, **keys).step()
        return weights

    right, batches = update("cpu"), stand_in.batches if stand_in else None
    use_expression(monkeypatch, in_float32=False)
    assert max(map(distance, update(DEVICE, use_cublas=use_cublas), right)) < (
        0.03 if use_cublas else 0.2
    )
    assert not stand_in or (stand_in.batches > batches) == use_cublas


def test_newton_schulz_on_request(stand_in, monkeypatch):
    x = torch.randn(2, 40, 12) * 1e12
    right = orthic.polar_express(x)
    use_expression(monkeypatch, in_float32=False)
    assert distance(orthic.polar_express(x.to(DEVICE), use_cublas=True), right) < 0.01


@needs_gpu
@pytest.mark.parametrize("shape", [(2048, 2048), (2100, 4096)])
def test_newton_schulz_by_blocks(shape):
    x = torch.randn(shape)
    assert distance(orthic.polar_express(x.cuda(), use_cublas=True), orthic.polar_express(x)) < 0.03


@needs_gpu
def test_work_follows_the_current_stream():
    a, b = torch.zeros(64, 8, device="cuda"), torch.ones(8, 8, 8, device="cuda")
    orthic.segment_mm(a, b, [8] * 8)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert orthic.segment_mm(a.fill_(1), b, [8] * 8).eq(8).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "kind",
    ["optim.Muon", "MuonReference", "Dion", "DionSimple", "DionReference", "adamw", "lion"],
)
def test_the_other_optimizers_match_the_core(stand_in, monkeypatch, kind, dtype):
    grads = torch.randn(3, 24, 40).to(dtype)

    def update(device):
        weights = [nn.Parameter(torch.zeros_like(grad, device=device)) for grad in grads]
        is_elementwise = kind.islower()
        group = {"params": weights} | ({"algorithm": kind} if is_elementwise else {})
        optimizer = attrgetter("Muon" if is_elementwise else kind)(orthic)([group], lr=1)
        for weight, grad in zip(weights, grads, strict=True):
            weight.grad = grad.to(device, copy=True)
        optimizer.step()
        for bad in (torch.nan, -torch.inf) if device != "cpu" else ():
            weights[1].grad[5, 7] = bad
            optimizer.step()
        return torch.stack(weights)

    right = update("cpu")
    use_expression(monkeypatch, in_float32=False)
    assert distance(update(torch.device(DEVICE)), right) < (
        0.1 if kind == "MuonReference" else 0.02
    )


@pytest.mark.parametrize(("outputs", "compiles"), [(40, False), (1, False), (48, True)])
@pytest.mark.parametrize("recipe", ["tensorwise", "rowwise", "rowwise_with_gw_hp"])
def test_float8_matches_the_cpu(recipe, outputs, compiles):
    if not HAS_GPU or torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs a GPU with float8; test_float8.py checks the layouts without one")
    layer = convert_to_float8_training(
        nn.Linear(72, outputs), config=Float8LinearConfig.from_recipe_name(recipe)
    )
    x, dy = torch.randn(50, 72), torch.randn(50, outputs)

    def results(device):
        own, inputs = deepcopy(layer).to(device), x.to(device, copy=True).requires_grad_()
        y = torch.compile(own, disable=device == "cpu" or not compiles)(inputs)
        return y, *torch.autograd.grad(y, [inputs, own.weight], dy.to(device))

    assert max(map(distance, results("cuda"), results("cpu"))) < 0.01
