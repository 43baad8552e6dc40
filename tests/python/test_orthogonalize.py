import command
import orthic
import pytest
import torch


def test_the_tables_give_their_known_values(path):
    x = torch.diag(torch.tensor([0.6, 0.8]))
    assert orthic.newton_schulz_triton(x).diagonal().tolist() == pytest.approx(
        [1.018629, 1.005632], abs=1e-4
    )
    assert orthic.polar_express(x, 0).diagonal().tolist() == pytest.approx(
        [0.946788, 0.878287], abs=1e-4
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_batches_keep_their_dtype_and_their_input(dtype):
    x = torch.randn(3, 9, 20).to(dtype).mT
    before, result = x.clone(), orthic.newton_schulz(x)
    torch.testing.assert_close(
        result, orthic.newton_schulz(x.double()).to(dtype), rtol=0, atol=5e-3
    )
    assert torch.equal(x, before)


def first_update(x, allow_16_bit=False):
    weight = torch.nn.Parameter(torch.zeros_like(x))
    weight.grad = x
    orthic.NorMuon([weight], allow_16_bit=allow_16_bit).step()
    return weight.detach()


@pytest.mark.parametrize("function", [orthic.newton_schulz, orthic.polar_express, first_update])
def test_products_have_16_bits_only_by_the_callers_choice(function):
    """The command says which products this processor has."""
    arguments = "bench", "newton-schulz", "--m", "128", "--allow_16_bit"
    rounds = not command.output(*arguments).rstrip().endswith("float32")
    x = torch.randn(128, 160)
    exact = function(x)
    error = torch.dist(function(x, allow_16_bit=True), exact) / exact.norm()
    assert error < 0.04 and (error > 0) == rounds


def test_the_symmetric_products(path):
    x, out = torch.randn(2, 7, 11), torch.empty(2, 7, 7)
    gram = orthic.ns_line_1(x)
    torch.testing.assert_close(gram, x @ x.mT)
    assert orthic.ns_line_2(gram, 0.5, -2, out=out) is out
    torch.testing.assert_close(out, 0.5 * gram @ gram - 2 * gram, rtol=1e-5, atol=1e-4)


def test_bad_arguments_are_named(path):
    with pytest.raises(ValueError, match="square"):
        orthic.ns_line_2(torch.ones(2, 3), 1, 1)
    with pytest.raises(ValueError, match="2 to 3 axes"):
        orthic.ns_line_1(torch.ones(2))
    with pytest.raises(TypeError, match="int64"):
        orthic.newton_schulz(torch.ones(2, 2).long())
