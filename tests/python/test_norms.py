import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import orthic
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from releases import needs_pytorch
from torch import nn
from torch.nn import functional

both_norms = pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def parameters(name, shape, dtype=torch.float32):
    count = 2 if name == "layer_norm" else 1
    return [torch.randn(shape).to(dtype).requires_grad_() for _ in range(count)]


def check(name, x, shape, weights):
    """The result and all gradients, against PyTorch in float64."""
    results, dy = [], torch.randn(x.shape).to(x.dtype)
    for module, convert in ((orthic, torch.Tensor.detach), (functional, torch.Tensor.double)):
        leaves = [convert(t).detach().requires_grad_() for t in (x, *weights)]
        y = getattr(module, name)(leaves[0], shape, *leaves[1:], eps=1e-5)
        results.append([y, *torch.autograd.grad(y, leaves, convert(dy))])
    assert [t.dtype for t in results[0]] == [t.dtype for t in (x, x, *weights)]
    with torch.no_grad():
        plain = getattr(orthic, name)(x, shape, *weights, eps=1e-5)
    assert (
        torch.equal(plain, results[0][0])
        and plain.is_contiguous()
        and results[0][0].is_contiguous()
    )
    for got, expected in zip(*results, strict=True):
        limit = TOLERANCES[x.dtype] * expected.abs().max().item()
        torch.testing.assert_close(got.double(), expected, rtol=0, atol=limit)


@both_norms
@settings(deadline=None, derandomize=True, database=None, max_examples=60)
@given(st.data())
def test_any_shape_dtype_and_strides_match_float64(name, data):
    sizes = data.draw(st.lists(st.integers(1, 6), max_size=3)) + data.draw(
        st.lists(st.integers(5, 70), min_size=1, max_size=1)
    )
    dtype, order = (
        data.draw(st.sampled_from(list(TOLERANCES))),
        data.draw(st.permutations(range(len(sizes)))),
    )
    stored = torch.randn(*(sizes[axis] for axis in order), data.draw(st.integers(1, 2))).to(dtype)
    x = stored[..., 0].permute([order.index(axis) for axis in range(len(sizes))])
    shape = x.shape[-data.draw(st.integers(1, x.dim())) :]
    weight_dtype = data.draw(st.sampled_from([dtype, torch.promote_types(dtype, torch.float32)]))
    check(name, x, shape, parameters(name, shape, weight_dtype)[: data.draw(st.integers(0, 2))])


@both_norms
def test_hard_rows_are_right(name):
    x = torch.randn(5, 300)
    x[:, 0] = 1e5
    for hard in (torch.randn(5, 300) + 1e6, x, torch.randn(5, 300) * 1e20):
        check(name, hard, (300,), parameters(name, 300))


def test_steps_on_a_large_mean():
    y = orthic.layer_norm(torch.arange(40000.0, 40004.0), 4)
    assert y.tolist() == pytest.approx([-1.341635, -0.447212, 0.447212, 1.341635], abs=1e-6)


@pytest.mark.parametrize("dtype", list(TOLERANCES))
@pytest.mark.parametrize("width", [1, 77])
def test_constant_rows_give_exactly_the_bias(dtype, width):
    weight, bias = parameters("layer_norm", width, dtype)
    x = torch.tensor([14, 1234, 6e4, 0.1]).to(dtype)[:, None].expand(4, width)
    y = orthic.layer_norm(x, width, weight, bias)
    y.backward(torch.randn_like(y))
    assert torch.equal(y, bias.expand_as(y)) and not weight.grad.any()


@both_norms
def test_no_rows_give_zero_gradients(name):
    weights = parameters(name, 5)
    getattr(orthic, name)(torch.zeros(0, 5), 5, *weights).sum().backward()
    assert all(weight.grad.tolist() == [0] * 5 for weight in weights)


@needs_pytorch("2.8", "before, a 16-bit RMSNorm took the epsilon of its own dtype")
@both_norms
@pytest.mark.parametrize("dtype", list(TOLERANCES))
def test_the_default_epsilon_is_pytorchs(name, dtype):
    x = (1e-4 * torch.randn(3, 8)).to(dtype)
    torch.testing.assert_close(getattr(orthic, name)(x, (8,)), getattr(functional, name)(x, (8,)))


@both_norms
@pytest.mark.parametrize("compiled", [False, True])
def test_an_axis_a_residual_and_the_statistics(name, compiled):
    function = getattr(orthic, name)
    function = (
        torch.compile(function, backend="aot_eager", fullgraph=True) if compiled else function
    )
    x, residual, weight = torch.randn(3, 20, 7), torch.randn(3, 20, 7), torch.randn(20)
    y, total, mean, deviation = function(
        x, 20, weight, eps=0.1, axis=1, residual=residual, output_mean_var=True
    )
    assert torch.equal(total, x + residual)
    torch.testing.assert_close(mean, total.mean(1, keepdim=True) * (name == "layer_norm"))
    torch.testing.assert_close(deviation**2, (total - mean).square().mean(1, keepdim=True) + 0.1)
    torch.testing.assert_close(y, (total - mean) / deviation * weight[:, None])


def test_a_residual_and_an_rms_weight_may_have_another_dtype():
    x, half = torch.randn(4, 6), torch.randn(4, 6).bfloat16()
    torch.testing.assert_close(
        orthic.layer_norm(half, 6, residual=x), (orthic.layer_norm(x + half, 6), x + half)
    )
    assert torch.equal(orthic.rms_norm(x, 6, half[0]), orthic.rms_norm(x, 6, half[0].float()))


def test_a_graph_does_not_change_the_gradient_of_hard_rows():
    noise, dy = torch.randn(2, 3, 8)
    for x, eps in ((noise * 1e-30, 0), (torch.full((3, 8), 3e38), 1e-5), (noise + 1e6, 1e-5)):
        y = orthic.layer_norm(x.requires_grad_(), 8, eps=eps)
        plain, with_graph = (
            torch.autograd.grad(y, x, dy, True, graph)[0] for graph in (False, True)
        )
        assert (plain - with_graph).abs().max() < 1e-5 * plain.abs().max()


@both_norms
def test_the_gradient_may_be_symbolic_zeros_and_each_input_may_need_it_alone(name):
    x, weights = torch.randn(3, 8, requires_grad=True), parameters(name, 8)
    getattr(orthic, name)(x, (8,), *weights).sgn().sum().backward()
    assert not any(leaf.grad.any() for leaf in (x, *weights))
    for leaf in (x, *weights):
        inputs = [each if each is leaf else each.detach() for each in (x, *weights)]
        ours, theirs = (
            torch.autograd.grad(getattr(m, name)(inputs[0], (8,), *inputs[1:]).exp().sum(), leaf)
            for m in (orthic, functional)
        )
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_each_thread_gets_a_context_of_its_own():
    x = torch.randn(300, 200)
    expected = orthic.layer_norm(x, 200)
    with ThreadPoolExecutor(3) as pool:
        assert all(y.equal(expected) for y in pool.map(orthic.layer_norm, [x] * 60, [200] * 60))


def test_in_place_is_noticed_by_autograd():
    x, factor = torch.randn(4, 6), torch.ones(6, requires_grad=True)
    expected, product = orthic.layer_norm(x, 6), x * factor
    assert orthic.layer_norm(x, 6, out=x) is x and torch.equal(x, expected)
    with pytest.raises(RuntimeError, match="inplace"):
        product.sum().backward()


@both_norms
@pytest.mark.parametrize("axis", [None, 1])
def test_first_and_second_derivatives(name, axis):
    def function(x, residual, *weights):
        return getattr(orthic, name)(x, 4, *weights, eps=1e-3, axis=axis, residual=residual)

    inputs = [
        *parameters("layer_norm", (2, 4, 4), torch.float64),
        *parameters(name, 4, torch.float64),
    ]
    assert torch.autograd.gradcheck(
        function, inputs, check_batched_grad=True, check_forward_ad=True
    )
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@both_norms
def test_transforms_tracers_and_other_devices_get_pytorchs_operation(name):
    def ours(x):
        return getattr(orthic, name)(x, (6,))

    x = torch.randn(3, 6)
    torch.testing.assert_close(torch.vmap(ours)(x), ours(x))
    torch.testing.assert_close(
        torch.func.jacrev(ours)(x), torch.autograd.functional.jacobian(ours, x)
    )
    torch.testing.assert_close(torch.fx.symbolic_trace(ours)(x), ours(x))
    assert ours(x.to("meta")).is_meta


@both_norms
@pytest.mark.parametrize("affine", [False, True])
def test_the_operators_pass_opcheck(name, affine):
    assert getattr(orthic, name)
    weights = [weight if affine else None for weight in parameters(name, (3, 5))]
    x = torch.randn(5, 3, 2).permute(2, 1, 0).requires_grad_()
    results = torch.library.opcheck(getattr(torch.ops.orthic, name), (x, [3, 5], *weights, 1e-5))
    assert set(results.values()) == {"SUCCESS"}


def small_model():
    return nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.Linear(8, 8), nn.RMSNorm(8, 1e-6))


def test_a_compiled_model_has_one_graph_with_our_operators():
    graphs, theirs = [], small_model()
    ours = orthic.nn.swap_norms(copy.deepcopy(theirs))

    def backend(graph, inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(ours, backend=backend, fullgraph=True, dynamic=True)
    for rows in (3, 5):
        graphs_before = len(graphs)
        x, dy = torch.randn(rows, 6), torch.randn(rows, 8)
        for model in (compiled, theirs):
            model(x).backward(dy)
    assert len(graphs) == graphs_before
    assert "orthic.layer_norm" in graphs[-1] and "orthic.rms_norm" in graphs[-1]
    torch.testing.assert_close(*([w.grad for w in model.parameters()] for model in (ours, theirs)))


def test_the_first_use_may_be_inside_a_compiled_function():
    program = "torch.compile(lambda x: orthic.layer_norm(x, 2), backend='eager', fullgraph=True)"
    program = f"import torch, orthic; print({program}(torch.tensor([0., 2.])).round().tolist())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[-1.0, 1.0]\n"


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@needs_pytorch("2.8", "before, an RMSNorm took the dtype of its weight")
def test_autocast_gives_pytorchs_dtypes():
    theirs, x = small_model(), torch.randn(3, 6)
    ours = orthic.nn.swap_norms(copy.deepcopy(theirs))
    for end in (2, 4):
        with torch.autocast("cpu", torch.bfloat16):
            got, expected = ours[:end](x), theirs[:end](x)
        torch.testing.assert_close(got, expected, rtol=0, atol=0.05)
    got.sum().backward()
    assert all(weight.grad.dtype == torch.float32 for weight in ours.parameters())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"normalized_shape": 5},
            r"shape \[4, 6\], which does not end with normalized_shape \[5\]",
        ),
        ({"normalized_shape": ()}, r"normalized_shape \[\]"),
        ({"axis": 2}, "have at axis 2"),
        ({"weight": torch.ones(5)}, r"weight has shape \[5\], but x, of shape \[4, 6\]"),
        ({"bias": torch.ones(6).double()}, "bias is float64, but x is float32"),
        ({"bias": [1] * 6}, "must be"),
        ({"weight": torch.ones(6, device="meta")}, "on meta"),
        ({"residual": torch.ones(6)}, r"residual has shape \[6\], but input has \[4, 6\]"),
        ({"out": torch.ones(6).expand(4, 6)}, "overlap"),
        ({"out": torch.ones(4, 6, requires_grad=True)}, "needs gradients"),
        ({"eps": -1}, "epsilon is -1"),
    ],
)
def test_what_does_not_fit_is_named(keys, words):
    with pytest.raises((ValueError, TypeError), match=words):
        orthic.layer_norm(torch.ones(4, 6), **{"normalized_shape": 6} | keys)
