"""orthic.float8 against ml_dtypes and torchao's emulation."""

from copy import deepcopy
from dataclasses import replace
from unittest.mock import Mock

import ml_dtypes
import numpy as np
import pytest
import torch
from orthic import float8
from orthic.float8 import CastConfig, Float8LinearConfig, _products, convert_to_float8_training
from orthic.float8.linear import _Float8Product
from ranks import mesh_of
from releases import needs_pytorch
from torch import nn
from torch._subclasses import FakeTensorMode

RECIPES = [recipe.value for recipe in float8.Float8LinearRecipeName]


@pytest.fixture(scope="module")
def torchao():
    return pytest.importorskip("torchao.float8")


@pytest.fixture(params=["core", "expression"])
def path(request, monkeypatch):
    monkeypatch.setattr(_products, "uses_core", lambda _: request.param == "core")


def config_of(package, recipe):
    return replace(package.Float8LinearConfig.from_recipe_name(recipe), emulate=True)


def results(layer, x, dy):
    x = x.clone().requires_grad_()
    y = layer(x)
    return y, *torch.autograd.grad(y, [x, *layer.parameters()], dy.to(y.dtype))


def assert_close(ours, theirs, tolerance=1e-4):
    for own, other in zip(ours, theirs, strict=True):
        assert own.dtype == other.dtype
        assert (own - other).abs().max() <= tolerance * other.abs().max()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_codes_and_ties_are_those_of_ml_dtypes(name):
    """The largest value is among the inputs, so their scale is 1."""
    kind = getattr(ml_dtypes, name)
    values = np.arange(256, dtype=np.uint8).view(kind).astype(np.float32)
    finite = np.sort(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    x = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    codes, scale = _products.cast(torch.from_numpy(x)[None], getattr(torch, name), False, False)
    assert scale == 1 and codes.view(torch.uint8).tolist() == [
        x.astype(kind).view(np.uint8).tolist()
    ]
    every = torch.arange(256, dtype=torch.uint8).view(codes.dtype)[:, None], scale
    one = torch.ones(1, 1).to(codes.dtype), scale
    np.testing.assert_array_equal(
        _products.multiply(every, one, torch.float32, True, False)[:, 0], values
    )


@pytest.mark.parametrize("shape", [(4, 16, 64, 32), (1, 37, 531, 7), (1, 1, 1, 1)])
@pytest.mark.parametrize("recipe", RECIPES)
def test_both_passes_match_torchao(torchao, path, recipe, shape):
    *batch, inputs, outputs = shape
    plain = nn.Linear(inputs, outputs)
    x, dy = (
        torch.randn(*batch, n) * torch.randn(*batch, 1).mul(4).exp() for n in (inputs, outputs)
    )
    x[0, 1::5] = 0
    ours = convert_to_float8_training(deepcopy(plain), config=config_of(float8, recipe))
    theirs = torchao.convert_to_float8_training(plain, config=config_of(torchao, recipe))
    assert_close(results(ours, x, dy), results(theirs, x, dy))


def in_torchaos_mxfp8(layer, x, dy):
    """It takes only whole blocks, so all sizes are padded with zeros."""
    linear = pytest.importorskip("torchao.prototype.moe_training.mxfp8_linear")

    def padded(t):
        return nn.functional.pad(t, (0, -t.shape[1] % 32, 0, -t.shape[0] % 32))

    def product(x):
        return linear.mx_mm.apply(
            padded(x.flatten(0, -2)),
            padded(layer.weight),
            *[torch.float8_e4m3fn] * 3,
            32,
            linear.KernelPreference.EMULATED,
            linear.MXFP8Dim0CastKernelChoice.TORCH,
            linear.MXFP8Dim1CastKernelChoice.TORCH,
            linear.ScaleCalculationMode.RCEIL,
            False,
        )

    x = x.clone().requires_grad_()
    y = product(x)[: dy.shape[:-1].numel(), : dy.shape[-1]].reshape(dy.shape) + layer.bias
    return y, *torch.autograd.grad(y, [x, *layer.parameters()], dy)


@pytest.mark.parametrize("shape", [(4, 16, 64, 96), (1, 37, 531, 7), (1, 1, 1, 1)])
def test_mxfp8_matches_torchao_in_both_passes(path, shape):
    *batch, inputs, outputs = shape
    plain = nn.Linear(inputs, outputs)
    x, dy = (torch.randn(*batch, n) * torch.randn(*batch, n).exp() for n in (inputs, outputs))
    x[0, 1::5] = 0
    config = Float8LinearConfig.from_recipe_name("mxfp8")
    ours = results(convert_to_float8_training(deepcopy(plain), config=config), x, dy)
    assert_close(ours, in_torchaos_mxfp8(plain, x, dy))
    assert not torch.allclose(ours[1], results(plain, x, dy)[1], rtol=1e-4, atol=0)


def test_mxfp8_takes_any_strides_and_autocast(path):
    layer = float8.Float8Linear(48, 20, config=Float8LinearConfig.from_recipe_name("mxfp8"))
    x, dy = torch.randn(96, 80).mT[::2, ::2], torch.randn(1, 20).expand(40, 20)
    assert_close(results(layer, x, dy), results(layer, x.contiguous(), dy.contiguous()), 1e-6)
    with torch.autocast("cpu"):
        y = layer(x)
    assert y.dtype == torch.bfloat16 and torch.equal(y, layer(x.bfloat16()))


@pytest.mark.parametrize("recipe", RECIPES)
def test_autocast_and_torchaos_own_config(torchao, recipe):
    plain, x, dy = nn.Linear(48, 20), torch.randn(48, 30).mT, torch.randn(1, 20).expand(30, 20)
    config = config_of(torchao, recipe)
    ours = convert_to_float8_training(deepcopy(plain), config=config)
    theirs = torchao.convert_to_float8_training(plain, config=config)
    with torch.autocast("cpu"):
        got = results(ours, x, dy)
    expected = results(theirs, x.bfloat16(), dy)
    assert got[0].dtype == torch.bfloat16
    assert_close((got[0], got[1].bfloat16(), *got[2:]), expected, 2**-7)


def test_torchaos_cast_config_fits_into_our_config(torchao):
    config = Float8LinearConfig(cast_config_grad_output=torchao.CastConfig())
    assert config == Float8LinearConfig()
    assert config.cast_config_grad_output.target_dtype == torch.float8_e5m2


def test_a_mixed_config_matches_too(torchao):
    def made(package):
        by_row = package.CastConfig(scaling_granularity=package.ScalingGranularity.AXISWISE)
        wide = package.CastConfig(target_dtype=torch.float8_e5m2)
        config = package.Float8LinearConfig(by_row, cast_config_weight=wide, emulate=True)
        return package.convert_to_float8_training(deepcopy(plain), config=config)

    plain, x, dy = nn.Linear(33, 17), torch.randn(9, 33), torch.randn(9, 17)
    assert_close(results(made(float8), x, dy), results(made(torchao), x, dy))


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_gpus_call_pads_and_scales(monkeypatch, recipe):
    """A stand-in holds it to the rules of torch._scaled_mm on CUDA."""

    def scaled_mm(a, b, a_scales, b_scales, out_dtype, use_fast_accum):
        assert a.is_contiguous() and b.mT.is_contiguous() and not b.shape[0] % 16 + b.shape[1] % 16
        by_row = (a_scales.shape, b_scales.shape) == ((len(a), 1), (1, b.shape[1]))
        assert out_dtype == torch.bfloat16 if by_row else a_scales.numel() == b_scales.numel() == 1
        assert a_scales.is_contiguous() and b_scales.is_contiguous()
        return (a.float() @ b.float() * a_scales * b_scales).to(out_dtype)

    layer = float8.Float8Linear(21, 7, config=Float8LinearConfig.from_recipe_name(recipe))
    x, dy = torch.randn(5, 21), torch.randn(5, 7)
    expected = results(layer, x, dy)
    monkeypatch.setattr(_products, "uses_core", lambda _: False)
    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
    assert_close(results(layer, x, dy), expected, 2**-7)


@needs_pytorch("2.8", "older releases index a fake CUDA tensor through the driver")
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("sizes", [(32, 16, 1), (1, 16, 32), (16, 1, 32), (1, 1, 1), (5, 21, 7)])
def test_the_gpus_call_passes_pytorchs_own_checks(recipe, sizes):
    """Both passes on fake CUDA tensors, by hand, since autograd would look for the device."""
    (rows, inputs, outputs), config = sizes, Float8LinearConfig.from_recipe_name(recipe)
    with FakeTensorMode(), torch.no_grad():
        shapes = (rows, inputs), (outputs, inputs), (rows, outputs)
        x, weight, dy = (torch.empty(shape, device="cuda") for shape in shapes)
        ctx = Mock(saved_tensors=(x, weight), needs_input_grad=(True, True))
        y = _Float8Product.forward(ctx, x, weight, config)
        dx, dweight, _ = _Float8Product.backward(ctx, dy)
    assert (dx.shape, dweight.shape, y.shape) == shapes


@pytest.mark.parametrize("recipe", ["rowwise", "mxfp8"])
def test_zeros_nans_and_no_rows(path, recipe):
    layer = float8.Float8Linear(8, 4, False, config=config_of(float8, recipe))
    x = torch.randn(5, 8)
    alone = layer(x[4:])
    x[0], x[1], x[2, 3], x[3, 0] = 0, 1e-42, torch.nan, torch.inf
    y = layer(x)
    assert not y[:2].any() and not y[2:4].isfinite().any() and torch.allclose(y[4:], alone)
    y, dx, dweight = results(layer, x[:0], y[:0])
    assert y.shape == (0, 4) and dx.shape == (0, 8) and not dweight.any()


def test_conversion_keeps_parameters_names_and_sharing():
    shared = nn.Linear(4, 4)
    model = nn.Sequential(shared, nn.Sequential(shared, nn.Linear(4, 2)))
    before = dict(model.named_parameters())
    assert (
        convert_to_float8_training(model, module_filter_fn=lambda _, name: name != "1.1") is model
    )
    assert model[0] is model[1][0] and isinstance(model[0], float8.Float8Linear)
    assert type(model[1][1]) is nn.Linear
    assert all(before[name] is weight for name, weight in model.named_parameters())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("recipe", [*RECIPES, "mxfp8"])
@pytest.mark.parametrize("product", ["core", "emulated", "scaled_mm"])
def test_it_compiles_as_one_graph_with_the_same_gradients(monkeypatch, product, recipe, dtype):
    def scaled_mm(a, b, a_scales, b_scales, out_dtype, use_fast_accum):
        return (a.float() @ b.float() * a_scales * b_scales).to(out_dtype)

    monkeypatch.setattr(_products, "uses_core", lambda _: product == "core")
    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
    config = replace(config_of(float8, recipe), emulate=product == "emulated")
    layer = float8.Float8Linear(9, 16, dtype=dtype, config=config)
    x, dy = torch.randn(3, 9, dtype=dtype), torch.randn(3, 16)
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert_close(results(compiled, x, dy), results(layer, x, dy), 0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: Float8LinearConfig.from_recipe_name("x"),
            "tensorwise, rowwise, rowwise_with_gw_hp, mxfp8",
        ),
        (lambda: Float8LinearConfig(CastConfig("dynamic", "blockwise")), "one is not blockwise"),
        (lambda: CastConfig("dynamic", "blockwise", torch.float8_e5m2), "blockwise scaling has"),
        (lambda: Float8LinearConfig(enable_fsdp_float8_all_gather=True), "all_gather is not"),
        (lambda: CastConfig(target_dtype=torch.float8_e4m3fnuz), "target_dtype"),
        (lambda: Float8LinearConfig(CastConfig("disabled")), "both or neither"),
        (lambda: convert_to_float8_training(nn.Linear(1, 1), config="rowwise"), "from_recipe_name"),
        (lambda: float8.Float8Linear(3, 2)(torch.ones(2, 4)), r"\[..., 3\]"),
    ],
)
def test_refusals_name_the_cause(call, words):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=words):
        call()


def gradients_over_ranks(_, wrapper):
    alone = convert_to_float8_training(nn.Sequential(nn.Linear(6, 5), nn.Linear(5, 3)))
    model, inputs = deepcopy(alone), torch.randn(2, 4, 6)
    if wrapper == "ddp":
        call = nn.parallel.DistributedDataParallel(model)
    else:
        from torch.distributed.fsdp import fully_shard

        call = fully_shard(model, mesh=mesh_of(fs=2))
    call(inputs[torch.distributed.get_rank()]).square().sum().backward()
    for x in inputs:
        alone(x).square().sum().backward()
    for shared, whole in zip(model.parameters(), alone.parameters(), strict=True):
        grad = shared.grad if wrapper == "ddp" else shared.grad.full_tensor()
        torch.testing.assert_close(grad, whole.grad / 2)


@pytest.mark.parametrize(
    "wrapper", ["ddp", pytest.param("fsdp", marks=needs_pytorch("2.8", "FSDP2 on a CPU"))]
)
def test_ranks_average_their_gradients(ranks, wrapper):
    ranks[2].run(gradients_over_ranks, wrapper)


def test_converting_nothing_warns():
    with pytest.warns(UserWarning, match="no layer was converted"):
        convert_to_float8_training(nn.Conv1d(2, 2, 1))
