"""The two ways in which the extension reads a tensor."""

import orthic
import pytest
import torch
from orthic import _native

EXCHANGE = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)


@pytest.fixture(params=["dlpack", "attributes"], autouse=True)
def reader(request):
    if request.param == "dlpack" and EXCHANGE is None:
        pytest.skip("this PyTorch lacks DLPack's C exchange API")
    is_quick = request.param == "dlpack"
    assert _native.set_tensor_readers(EXCHANGE if is_quick else None) == is_quick
    yield
    _native.set_tensor_readers(EXCHANGE)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_offsets_and_strides_are_followed(dtype):
    x = torch.randn(3, 9, 8).to(dtype)[1:, 2::2, 1:].mT
    torch.testing.assert_close(orthic.ns_line_1(x), (x.float() @ x.float().mT).to(dtype))


def test_tensors_without_plain_memory_are_refused():
    negated = torch.randn(3, 3, dtype=torch.cfloat).conj().imag
    for x in (negated, torch._neg_view(torch.eye(3)), torch.eye(3).to_sparse()):
        with pytest.raises(TypeError, match=r"resolve_neg|must be dense"):
            orthic.ns_line_1(x, out=torch.empty(3, 3))
    for bytes_left in (0, 71):
        view = torch.ones(2, 3, 3)[1]
        view.untyped_storage().resize_(bytes_left)
        with pytest.raises(ValueError, match=f"needs 72 bytes, but its storage has {bytes_left}"):
            orthic.ns_line_1(view)
