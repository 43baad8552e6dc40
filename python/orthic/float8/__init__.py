"""Float8 training with the arguments of torchao.float8."""

from .config import (
    CastConfig,
    Float8GemmConfig,
    Float8LinearConfig,
    Float8LinearRecipeName,
    ScalingGranularity,
    ScalingType,
)
from .linear import (
    Float8Linear,
    convert_to_float8_training,
    precompute_float8_dynamic_scale_for_fsdp,
)

__all__ = [
    "CastConfig",
    "Float8GemmConfig",
    "Float8Linear",
    "Float8LinearConfig",
    "Float8LinearRecipeName",
    "ScalingGranularity",
    "ScalingType",
    "convert_to_float8_training",
    "precompute_float8_dynamic_scale_for_fsdp",
]
