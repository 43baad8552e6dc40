import copy
import pickle
from types import SimpleNamespace

import orthic
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from orthic import segments
from torch import nn

TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def leaves(*shapes, dtype=torch.float64):
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


def by_row(a, b, lengths, bias=None):
    """Picks each row's matrix, and so shares nothing with a loop over segments."""
    owners = torch.arange(len(b)).repeat_interleave(torch.as_tensor(lengths, dtype=torch.int64))
    product = torch.einsum("rk,rkn->rn", a, b[owners])
    return product if bias is None else product + bias.expand(len(b), -1)[owners]


@settings(deadline=None, derandomize=True, database=None, max_examples=80)
@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=6),
    st.integers(1, 40),
    st.integers(1, 40),
    st.data(),
)
def test_results_and_gradients_match_float64(lengths, k, n, data):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    dtype, rows, count = choose(*TOLERANCES), sum(lengths), len(lengths)
    a, b, *bias = leaves((rows, k), (count, k, n), *choose([], [(n,)], [(count, n)]), dtype=dtype)
    a, b = (x.mT.contiguous().mT if choose(False, True) else x for x in (a, b))
    seglen = choose(lengths, torch.tensor(lengths), torch.tensor(lengths).int())
    ours = orthic.segment_mm(
        a, b, seglen, choose(None, True, False), bias=bias[0] if bias else None
    )
    doubles = [x.double() for x in (a, b, *bias)]
    theirs, dc = (
        by_row(*doubles[:2], lengths, *doubles[2:]),
        torch.randn(choose(1, rows), n).to(dtype),
    )
    got = ours, *torch.autograd.grad(ours, (a, b, *bias), dc.expand(rows, n))
    expected = theirs, *torch.autograd.grad(theirs, doubles, dc.double().expand(rows, n))
    for own, right in zip(got, expected, strict=True):
        assert own.dtype == dtype and torch.dist(own, right) <= TOLERANCES[dtype] * (
            1 + right.norm()
        )


@pytest.mark.parametrize("lengths", [[2, 0, 3], [0, 0, 0]])
def test_empty_segments_get_a_gradient_of_exactly_zero(lengths):
    a, b = leaves((sum(lengths), 7), (3, 7, 1025), dtype=torch.float32)
    orthic.segment_mm(a, b, lengths).sum().backward()
    assert [bool(matrix.any()) for matrix in b.grad] == [length > 0 for length in lengths]


@pytest.mark.parametrize("transposed", [False, True])
def test_first_and_second_derivatives(transposed):
    def function(a, b, bias):
        return orthic.segment_mm(a, b.mT if transposed else b, [2, 0, 3], bias=bias)

    inputs = leaves((5, 2), (3, 3, 2) if transposed else (3, 2, 3), (3, 3) if transposed else (3,))
    assert torch.autograd.gradcheck(
        function, inputs, check_forward_ad=True, check_batched_grad=True
    )
    assert torch.autograd.gradgradcheck(function, inputs)


def test_the_operators_pass_opcheck():
    (a, b, c, bias), lengths = leaves((5, 2), (3, 2, 4), (5, 4), (4,)), torch.tensor([2, 0, 3])
    for name, arguments in (
        ("segment_mm", (a, b, lengths, bias)),
        ("segment_outer", (a, c, lengths)),
    ):
        results = torch.library.opcheck(getattr(torch.ops.orthic, name), (*arguments, 0))
        assert set(results.values()) == {"SUCCESS"}


def test_autocast_and_the_loop_of_other_devices():
    (a, b, bias), lengths = (
        leaves((5, 2), (3, 2, 4), (3, 4), dtype=torch.float32),
        torch.tensor([2, 0, 3]),
    )
    with torch.autocast("cpu", torch.bfloat16):
        c = orthic.segment_mm(a, b, lengths)
    c.sum().backward()
    assert c.dtype == torch.bfloat16 and b.grad.dtype == torch.float32
    torch.testing.assert_close(
        segments._product_in_pytorch(a, b, lengths, bias), by_row(a, b, lengths, bias)
    )
    torch.testing.assert_close(
        segments._outer_in_pytorch(a, torch.ones(5, 4), lengths), b.grad, rtol=0, atol=0.05
    )
    assert orthic.segment_mm(a.to("meta"), b.to("meta"), lengths).shape == (5, 4)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"seglen": [2, 2]}, "sum to 4, but a has 5 rows"),
        ({"seglen": [6, -1]}, "length -1.* 5 rows"),
        ({"seglen": [5]}, r"B has \[2, 3, 4\], for 1 lengths"),
        ({"seglen": [2.0, 3.0]}, "seglen is torch.float32"),
        ({"A": torch.ones(5, 2)}, r"A has shape \[5, 2\]"),
        ({"A": torch.ones(5, 3).long()}, "A is torch.int64"),
        ({"bias": torch.ones(3)}, r"bias has shape \[3\]"),
        ({"use_grouped_gemm": "yes"}, "use_grouped_gemm"),
    ],
)
def test_what_does_not_fit_is_named(keys, words):
    with pytest.raises((ValueError, TypeError), match=words):
        orthic.segment_mm(
            **{"A": torch.ones(5, 3), "B": torch.ones(2, 3, 4), "seglen": [2, 3]} | keys
        )


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_packed_weights_give_the_same_products(dtype):
    lengths, (a, b, bias) = [20, 0, 3], leaves((40, 23), (3, 9, 40), (3, 9), dtype=dtype)
    packed, expected = (
        orthic.PackedSegments(b.mT),
        by_row(a.double().T, b.double().mT, lengths, bias),
    )
    with torch.no_grad():
        b.zero_()
        c = orthic.segment_mm(a.T, packed, lengths, bias=bias)
    assert c.dtype == dtype and torch.dist(c, expected) < TOLERANCES[dtype] * expected.norm()


def test_packed_weights_keep_their_dtype_under_autocast_and_survive_a_deep_copy():
    a, b = torch.randn(5, 3).bfloat16(), torch.randn(2, 3, 4)
    with torch.autocast("cpu"):
        c = orthic.segment_mm(a, copy.deepcopy(orthic.PackedSegments(b)), [2, 3])
    torch.testing.assert_close(c, by_row(a.float(), b, [2, 3]))


def test_inference_mode_records_nothing_even_with_gradients_enabled():
    a, b = leaves((5, 2), (2, 2, 4))
    with torch.inference_mode(), torch.enable_grad():
        c = orthic.segment_mm(a, b, [2, 3])
    assert not c.requires_grad and torch.allclose(c, by_row(a, b, [2, 3]))


def test_what_packed_weights_cannot_do_is_named():
    a, packed = torch.ones(5, 3), orthic.PackedSegments(torch.ones(2, 3, 4))
    for call, words in (
        (lambda: orthic.segment_mm(a.clone().requires_grad_(), packed, [2, 3]), "no derivatives"),
        (lambda: orthic.segment_mm(a.half(), packed, [2, 3]), "packed as torch.float32"),
        (lambda: orthic.segment_mm(a, packed, [5]), r"B has \[2, 3, 4\], for 1 lengths"),
        (lambda: orthic.segment_mm(a, packed, [2, 3], allow_16_bit=True), "give it to Packed"),
        (lambda: orthic.PackedSegments(a), r"must be \[segments, k, n\]"),
        (lambda: orthic.PackedSegments(None), "must be a tensor"),
        (lambda: orthic.PackedSegments(a[None].to("meta")), "on the CPU"),
        (lambda: pickle.dumps(packed), "save B instead"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            call()


@pytest.mark.parametrize("compiled", [False, True])
def test_both_passes_may_have_16_bits(compiled):
    a, b = leaves((200, 128), (2, 128, 130), dtype=torch.float32)
    dc, lengths = torch.randn(200, 130), torch.tensor([120, 80])
    function = orthic.segment_mm
    function = torch.compile(function, backend="aot_eager") if compiled else function
    exact, rounded = (
        (c, *torch.autograd.grad(c, (a, b), dc))
        for c in (function(a, b, lengths, allow_16_bit=each) for each in (False, True))
    )
    with torch.no_grad():
        packed = function(a, orthic.PackedSegments(b, allow_16_bit=True), lengths)
    pairs = zip((*rounded, packed), (*exact, exact[0]), strict=True)
    errors = [torch.dist(got, right) / right.norm() for got, right in pairs]
    assert max(errors) < 5e-3 and len({bool(error > 1e-6) for error in errors}) == 1


def test_a_gradient_of_symbolic_zeros_is_taken():
    a, b = leaves((5, 2), (2, 2, 4))
    orthic.segment_mm(a, b, [2, 3]).sgn().sum().backward()
    assert not a.grad.any() and not b.grad.any()


def small_layer():
    shared = orthic.nn.MOLEGlobals(
        torch.rand(3, 4, requires_grad=True), torch.tensor([4, 0, 5]).int()
    )
    return orthic.nn.MOLE(4, 6, 7, shared, True), shared


@pytest.mark.parametrize("middle", [(), (3,), (2, 3)])
def test_mole_blends_per_system_and_takes_chunks(middle):
    (layer, shared), x = small_layer(), torch.randn(9, *middle, 6)
    blends = torch.einsum("se,eoi->soi", shared.expert_mixing_coefficients, layer.weights)
    expected = torch.cat([x[:4] @ blends[0].T, x[4:] @ blends[2].T]) + layer.bias
    parts = []
    for shared.ac_start_idx, end in ((0, 3), (3, 3), (3, 7), (7, 9)):
        parts.append(layer(x[shared.ac_start_idx : end], use_grouped_gemm=end == 7))
    sources = shared.expert_mixing_coefficients, *layer.parameters()
    torch.testing.assert_close(
        *(
            (y, torch.autograd.grad(y.square().sum(), sources))
            for y in (torch.cat(parts), expected)
        ),
        rtol=1e-4,
        atol=1e-4,
    )
    torch.testing.assert_close(layer.merged_linear_layer()(x[:4]), expected[:4])
    with pytest.raises(ValueError, match=r"sum to 9.* 9 rows from ac_start_idx 7"):
        layer(x)


def test_mole_compiles_whole_and_follows_autocast():
    (layer, shared), x = small_layer(), torch.randn(9, 2, 6)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    for shared.mole_sizes in (torch.tensor([4, 0, 5]), torch.tensor([1, 7, 1])):
        torch.testing.assert_close(
            *(torch.autograd.grad(f(x).square().sum(), layer.weights) for f in (compiled, layer))
        )
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(x).dtype == torch.bfloat16


class MOLEDGL(nn.Module):
    """Has the attributes of fairchem's layers."""

    def __init__(self, like):
        super().__init__()
        self.num_experts, self.in_features, self.out_features = 4, 6, 7
        self.weights, self.bias = like.weights, like.bias
        self.global_mole_tensors = SimpleNamespace(**vars(like.global_mole_tensors))


def test_a_swapped_layer_keeps_its_weights_and_its_class():
    (layer, _), x = small_layer(), torch.randn(9, 6)
    model = orthic.nn.swap_mole(nn.Sequential(MOLEDGL(layer)))
    assert model[0].weights is layer.weights and list(layer.state_dict()) == ["weights", "bias"]
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert isinstance(each[0], MOLEDGL) and torch.equal(each(x), layer(x))
