import pytest
import torch
from orthic import _iteration, _native


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def force_expression(monkeypatch):
    """Calling it sends CPU tensors down the path of other devices."""

    def force(in_float32=True):
        monkeypatch.setattr(_native, "handles", lambda tensor: False)
        if in_float32:
            monkeypatch.setattr(_iteration, "PLAIN_DTYPE", torch.float32)
            monkeypatch.setattr(_iteration, "GRAM_DTYPE", torch.float32)

    return force


@pytest.fixture(params=["core", "expression"])
def path(request, force_expression):
    if request.param == "expression":
        force_expression()
    return request.param
