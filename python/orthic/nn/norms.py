"""PyTorch's norms, with its arguments and `state_dict`, on Orthic's kernels."""

from typing import TypeVar

from torch import Tensor, nn

from ..norms import layer_norm, rms_norm

Model = TypeVar("Model", bound=nn.Module)


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(nn.RMSNorm):
    def forward(self, input: Tensor) -> Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)


def swap_norms(model: Model) -> Model:
    """Turns each of PyTorch's norms into ours, in place, with its parameters and hooks.

    Subclasses stay as they are, since they may compute something else.
    """
    replacements = {nn.LayerNorm: LayerNorm, nn.RMSNorm: RMSNorm}
    for module in model.modules():
        if type(module) in replacements:
            module.__class__ = replacements[type(module)]
    return model
