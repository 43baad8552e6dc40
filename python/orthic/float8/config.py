"""Which operands of a linear layer's three products are cast, and how."""

import warnings
from dataclasses import dataclass, replace
from enum import Enum

import torch

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


class ScalingType(Enum):
    DYNAMIC = "dynamic"
    DISABLED = "disabled"


class ScalingGranularity(Enum):
    TENSORWISE = "tensorwise"
    AXISWISE = "axiswise"
    BLOCKWISE = "blockwise"  # MXFP8: a power of two for every 32 values along the sum


class Float8LinearRecipeName(Enum):
    """Those of torchao.float8. For MXFP8, which has no member, pass the string "mxfp8"."""

    TENSORWISE = "tensorwise"
    ROWWISE = "rowwise"
    ROWWISE_WITH_GW_HP = "rowwise_with_gw_hp"


def _member(kind: type[Enum], value: object, name: str, *others: str) -> Enum:
    """Also from its text, and from torchao's enum of the same name."""
    try:
        return kind(getattr(value, "value", value))
    except ValueError:
        known = ", ".join([*(member.value for member in kind), *others])
        raise ValueError(f"{name} is {value!r}; it must be one of {known}") from None


@dataclass(frozen=True)
class CastConfig:
    scaling_type: ScalingType = ScalingType.DYNAMIC
    scaling_granularity: ScalingGranularity = ScalingGranularity.TENSORWISE
    # None is e4m3; for the output's gradient it is e5m2, unless that is scaled blockwise.
    target_dtype: torch.dtype | None = None

    def __post_init__(self) -> None:
        for name, kind in (
            ("scaling_type", ScalingType),
            ("scaling_granularity", ScalingGranularity),
        ):
            object.__setattr__(self, name, _member(kind, getattr(self, name), name))
        if self.target_dtype not in (None, E4M3, E5M2):
            raise ValueError(f"target_dtype is {self.target_dtype}; it must be {E4M3} or {E5M2}")
        if (self.is_axiswise or self.is_blockwise) and not self.is_on:
            granularity = self.scaling_granularity.value
            raise ValueError(f"scaling_granularity is {granularity}, but scaling_type is disabled")
        if self.is_blockwise and self.target_dtype == E5M2:
            raise ValueError(f"target_dtype is {E5M2}, but blockwise scaling has only {E4M3}")

    @property
    def is_on(self) -> bool:
        return self.scaling_type is ScalingType.DYNAMIC

    @property
    def is_axiswise(self) -> bool:
        return self.scaling_granularity is ScalingGranularity.AXISWISE

    @property
    def is_blockwise(self) -> bool:
        return self.scaling_granularity is ScalingGranularity.BLOCKWISE


@dataclass(frozen=True)
class Float8GemmConfig:
    use_fast_accum: bool = False  # of a GPU; a CPU always sums in float32


# Each operand's two uses, and its dtype unless one is given.
_USES = (
    ("cast_config_input", "cast_config_input_for_grad_weight", E4M3),
    ("cast_config_weight", "cast_config_weight_for_grad_input", E4M3),
    ("cast_config_grad_output", "cast_config_grad_output_for_grad_weight", E5M2),
)
_PRODUCTS = (
    ("cast_config_input", "cast_config_weight"),
    ("cast_config_grad_output", "cast_config_weight_for_grad_input"),
    ("cast_config_grad_output_for_grad_weight", "cast_config_input_for_grad_weight"),
)
_DYNAMIC, _EXACT, _FAST = CastConfig(), Float8GemmConfig(), Float8GemmConfig(use_fast_accum=True)


@dataclass(frozen=True)
class Float8LinearConfig:
    """A `cast_config_*_for_grad_*` that is None copies its operand's first config."""

    cast_config_input: CastConfig = _DYNAMIC
    cast_config_input_for_grad_weight: CastConfig | None = None
    cast_config_weight: CastConfig = _DYNAMIC
    cast_config_weight_for_grad_input: CastConfig | None = None
    cast_config_grad_output: CastConfig = _DYNAMIC
    cast_config_grad_output_for_grad_weight: CastConfig | None = None
    gemm_config_output: Float8GemmConfig = _FAST
    gemm_config_grad_input: Float8GemmConfig = _EXACT
    gemm_config_grad_weight: Float8GemmConfig = _EXACT
    enable_fsdp_float8_all_gather: bool = False
    pad_inner_dim: bool = False  # sizes are always padded where a GPU needs it
    emulate: bool = False  # a CPU always does
    force_recompute_fp8_weight_in_bwd: bool = False
    round_scales_to_power_of_2: bool = False

    def __post_init__(self) -> None:
        if self.enable_fsdp_float8_all_gather:
            raise NotImplementedError(
                "enable_fsdp_float8_all_gather is not supported; FSDP2 works without it, "
                "and gathers the weights in their own dtype"
            )
        if self.force_recompute_fp8_weight_in_bwd:
            warnings.warn("force_recompute_fp8_weight_in_bwd has no effect", stacklevel=3)
        for first, second, usual in _USES:
            self._settle(first, getattr(self, first), usual)
            self._settle(second, getattr(self, second) or getattr(self, first), usual)
            if getattr(self, first).target_dtype != getattr(self, second).target_dtype:
                raise ValueError(f"{first} and {second} must have the same target_dtype")
        for left, right in _PRODUCTS:
            if getattr(self, left).is_on != getattr(self, right).is_on:
                raise ValueError(f"{left} and {right} meet in one product; disable both or neither")
            if getattr(self, left).is_blockwise != getattr(self, right).is_blockwise:
                raise ValueError(
                    f"{left} and {right} meet in one product, but one is not blockwise"
                )

    def _settle(self, name: str, cast: CastConfig, usual: torch.dtype) -> None:
        own = CastConfig(cast.scaling_type, cast.scaling_granularity)  # `cast` may be torchao's
        dtype = cast.target_dtype or (E4M3 if own.is_blockwise else usual)
        object.__setattr__(self, name, replace(own, target_dtype=dtype))

    @staticmethod
    def from_recipe_name(recipe_name: Float8LinearRecipeName | str) -> "Float8LinearConfig":
        if recipe_name == "mxfp8":
            by_block = CastConfig(scaling_granularity=ScalingGranularity.BLOCKWISE)
            return Float8LinearConfig(
                cast_config_input=by_block,
                cast_config_weight=by_block,
                cast_config_grad_output=by_block,
            )
        recipe = _member(Float8LinearRecipeName, recipe_name, "recipe_name", "mxfp8")
        if recipe is Float8LinearRecipeName.TENSORWISE:
            return Float8LinearConfig()
        by_row = CastConfig(ScalingType.DYNAMIC, ScalingGranularity.AXISWISE, E4M3)
        rowwise = Float8LinearConfig(
            cast_config_input=by_row,
            cast_config_weight=by_row,
            cast_config_grad_output=by_row,
            round_scales_to_power_of_2=True,
        )
        if recipe is Float8LinearRecipeName.ROWWISE:
            return rowwise
        off = CastConfig(ScalingType.DISABLED, target_dtype=E4M3)
        return replace(
            rowwise,
            cast_config_weight_for_grad_input=_DYNAMIC,
            cast_config_input_for_grad_weight=off,
            cast_config_grad_output_for_grad_weight=off,
        )
