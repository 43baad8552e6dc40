"""Marks for tests that need more than the oldest PyTorch."""

import pytest
import torch


def needs_pytorch(release, reason):
    return pytest.mark.skipif(
        torch.__version__ < release, reason=f"needs PyTorch {release}: {reason}"
    )


needs_train_extra = needs_pytorch("2.8", "it runs examples/train.py")
