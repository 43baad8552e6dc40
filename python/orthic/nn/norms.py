"""PyTorch's norms, with its arguments and `state_dict`, on Orthic's kernels."""

import warnings
from typing import TypeVar

from torch import Tensor, nn

from ..norms import layer_norm, rms_norm
from ._transformers_norms import is_swapped, replacement_for

Model = TypeVar("Model", bound=nn.Module)


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(nn.RMSNorm):
    def forward(self, input: Tensor) -> Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)


def swap_norms(model: Model) -> Model:
    """Turns PyTorch's norms and transformers' RMSNorms into ours, with parameters and hooks.

    It works in place. Subclasses stay as they are, since they may compute something else.
    """
    replacements: dict[type, type] = {nn.LayerNorm: LayerNorm, nn.RMSNorm: RMSNorm}
    for module in model.modules():
        if replacement := replacements.get(type(module)) or replacement_for(module):
            module.__class__ = replacement
    if not any(isinstance(m, LayerNorm | RMSNorm) or is_swapped(m) for m in model.modules()):
        others = sorted({type(m).__name__ for m in model.modules() if "Norm" in type(m).__name__})
        warnings.warn(
            f"swap_norms swapped nothing: the model has {', '.join(others) or 'no norm'}, and it "
            "knows nn.LayerNorm, nn.RMSNorm and transformers' plain RMSNorm classes",
            stacklevel=2,
        )
    return model
