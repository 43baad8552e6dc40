import pytest
import torch
from ranks import Ranks
from sharded import use_expression


def pytest_addoption(parser):
    parser.addoption(
        "--without",
        default="",
        help="packages left out on purpose, with commas: a file that imports one is skipped",
    )


class ModuleWithOptionalImports(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            missing = getattr(error.__cause__, "name", None)
            if missing in self.config.getoption("without").split(","):
                pytest.skip(f"{self.path.name} needs {missing}, which is left out")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleWithOptionalImports.from_parent(parent, path=module_path)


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
