"""The float8 linear layer, and the conversion of a model."""

import warnings
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from . import _mxfp8
from ._products import cast, multiply
from .config import Float8GemmConfig, Float8LinearConfig

Codes = tuple[Tensor, Tensor]


def _cast(x: Tensor, rule: Any, config: Float8LinearConfig) -> Codes:
    return cast(x, rule.target_dtype, rule.is_axiswise, config.round_scales_to_power_of_2)


def _product(
    left: tuple[Tensor, Any],
    right: tuple[Tensor, Any],
    gemm: Float8GemmConfig,
    config: Float8LinearConfig,
    left_codes: Codes | None = None,
) -> tuple[Tensor, Codes | None]:
    """left @ right.mT in left's dtype, and left's codes. Each operand has its CastConfig."""
    (a, rule), (b, _) = left, right
    with torch.autocast(a.device.type, enabled=False):
        if not rule.is_on or a.numel() == 0 or b.numel() == 0:
            return a @ b.to(a.dtype).mT, None
        if rule.is_blockwise:
            return _mxfp8.multiply(a, b), None
        codes = left_codes or _cast(a, rule, config)
        c = multiply(codes, _cast(*right, config), a.dtype, config.emulate, gemm.use_fast_accum)
    return c, codes


class _Float8Product(torch.autograd.Function):
    """x [rows, inputs] @ weight.mT. The backward pass casts the saved operands anew."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, c: Float8LinearConfig) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.config = c
        return _product(
            (x, c.cast_config_input), (weight, c.cast_config_weight), c.gemm_config_output, c
        )[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), c = ctx.saved_tensors, ctx.config
        first, second = c.cast_config_grad_output, c.cast_config_grad_output_for_grad_weight
        dx = dweight = codes = None
        if ctx.needs_input_grad[0]:
            right = weight.mT, c.cast_config_weight_for_grad_input
            dx, codes = _product((dy, first), right, c.gemm_config_grad_input, c)
        if ctx.needs_input_grad[1]:
            is_same = not first.is_axiswise and not second.is_axiswise
            transposed = (codes[0].mT, codes[1]) if codes and is_same else None
            right = x.mT, c.cast_config_input_for_grad_weight
            dweight, _ = _product((dy.mT, second), right, c.gemm_config_grad_weight, c, transposed)
        return dx, dweight, None


def _own_config(config: Any) -> Float8LinearConfig:
    """Also from torchao's class."""
    if config is None or isinstance(config, Float8LinearConfig):
        return config or Float8LinearConfig()
    if type(config).__name__ != "Float8LinearConfig":
        raise TypeError(
            f"config is {config!r}; pass a Float8LinearConfig, as from_recipe_name makes one"
        )
    return Float8LinearConfig(
        **{field.name: getattr(config, field.name) for field in fields(config)}
    )


class Float8Linear(nn.Linear):
    """Its parameters keep their dtype; only the operands of its products are cast."""

    def __init__(
        self, *arguments: Any, config: Float8LinearConfig | None = None, **keys: Any
    ) -> None:
        super().__init__(*arguments, **keys)
        self.config = _own_config(config)

    @classmethod
    def from_float(cls, mod: nn.Linear, config: Float8LinearConfig | None = None) -> "Float8Linear":
        """The new layer shares the parameters of `mod`."""
        layer = cls(mod.in_features, mod.out_features, False, "meta", config=config)
        layer.weight, layer.bias, layer.training = mod.weight, mod.bias, mod.training
        return layer

    def forward(self, input: Tensor) -> Tensor:
        if (
            input.dim() == 0
            or input.shape[-1] != self.weight.shape[1]
            or not input.is_floating_point()
        ):
            raise ValueError(
                f"the input is {input.dtype} of shape {list(input.shape)}; "
                f"it must be floats of shape [..., {self.weight.shape[1]}]"
            )
        if hasattr(self.weight, "device_mesh"):
            raise NotImplementedError("a float8 layer does not support tensor parallelism")
        if input.device != self.weight.device:
            raise ValueError(
                f"the input is on {input.device}, and the weight on {self.weight.device}"
            )
        device = input.device.type
        x = (
            input.to(torch.get_autocast_dtype(device))
            if torch.is_autocast_enabled(device)
            else input
        )
        y = _Float8Product.apply(
            x.reshape(x.shape[:-1].numel(), x.shape[-1]), self.weight, self.config
        )
        y = y.reshape(*x.shape[:-1], y.shape[1])
        return y if self.bias is None else y + self.bias.to(y.dtype)


def convert_to_float8_training(
    module: nn.Module,
    *,
    module_filter_fn: Callable[[nn.Module, str], bool] | None = None,
    config: Float8LinearConfig | None = None,
) -> nn.Module:
    """Replaces, in place, each nn.Linear for which `module_filter_fn(layer, name)` is true.

    Returns the module, or the new layer if the module itself is one.
    """
    own = _own_config(config)
    replacements: dict[nn.Module, nn.Module] = {}  # a layer that is shared stays so
    for name, layer in list(module.named_modules(remove_duplicate=False)):
        if not isinstance(layer, nn.Linear) or (
            module_filter_fn and not module_filter_fn(layer, name)
        ):
            continue
        if next(layer.children(), None) is not None:
            raise ValueError(f"the layer '{name}' has modules of its own; filter it out")
        new = replacements.setdefault(layer, Float8Linear.from_float(layer, own))
        if not name:
            return new
        parent, _, child = name.rpartition(".")
        setattr(module.get_submodule(parent), child, new)
    if not replacements:
        warnings.warn(
            "no layer was converted: the module has no nn.Linear that the filter accepts",
            stacklevel=2,
        )
    return module


def precompute_float8_dynamic_scale_for_fsdp(module: nn.Module) -> None:
    """Does nothing, as in torchao without enable_fsdp_float8_all_gather."""
