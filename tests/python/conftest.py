import pytest
import torch
from ranks import Ranks
from sharded import use_expression


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["core", "expression"])
def path(request, monkeypatch):
    if request.param == "expression":
        use_expression(monkeypatch)
    return request.param


@pytest.fixture(scope="session")
def ranks(tmp_path_factory):
    """By their number."""
    pools = {size: Ranks(size, tmp_path_factory) for size in (2, 4)}
    yield pools
    for pool in pools.values():
        pool.stop()
