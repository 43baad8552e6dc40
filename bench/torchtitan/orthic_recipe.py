"""torchtitan's Llama 3 8B, as float8_training_benchmark.sh asks for it through the environment."""

import os
import sys
from importlib.util import find_spec
from typing import Any

import torch

SEQUENCE_LENGTH = 8192  # that of torchao's benchmark; 0.4.0 would take the model's longest


def of_release_0_4(recipe: str, batch_size: int) -> Any:
    from torchtitan.models.llama3 import build_model_config
    from torchtitan_recipes.models import llama3

    config = llama3.llama3_8b(seq_len=SEQUENCE_LENGTH)
    if recipe not in ("", "mxfp8"):
        sys.exit(
            f"This torchtitan has no float8 recipe {recipe}; use release 0.3.0 or 0.2.2, or leave "
            "out TORCHTITAN_ROOT."
        )
    if recipe:
        converters = [llama3.llama3_mxfp8_linear_converter_config()]
        config.model = build_model_config(
            "8B", seq_len=SEQUENCE_LENGTH, converters=converters, parallelism=config.parallelism
        )
    config.training.num_tokens_per_microbatch_per_dp_rank *= batch_size
    config.dataloader.max_num_documents *= batch_size
    return config


def of_release_0_3(recipe: str, batch_size: int) -> Any:
    from torchtitan.components.quantization import Float8LinearConverter
    from torchtitan.config import CompileConfig
    from torchtitan.models.llama3 import config_registry, model_registry

    config = config_registry.llama3_8b_mxfp8() if recipe == "mxfp8" else config_registry.llama3_8b()
    if recipe not in ("", "mxfp8"):
        # Its type names only the rowwise recipes, but any name goes to torchao.
        converter = Float8LinearConverter.Config(
            recipe_name=recipe, filter_fqns=["lm_head"], model_compile_enabled=True
        )
        config.model_spec = model_registry("8B", converters=[converter])
    config.compile = CompileConfig(enable=True)
    config.training.local_batch_size = batch_size
    return config


def llama3_8b() -> Any:
    recipe = os.environ["FLOAT8_RECIPE"]
    if recipe == "mxfp8" and torch.cuda.get_device_capability() < (10, 0):
        sys.exit(
            f"mxfp8 needs a Blackwell GPU, and this one is {torch.cuda.get_device_name()}; use "
            "tensorwise or rowwise, with torchtitan 0.3.0 or 0.2.2 or without TORCHTITAN_ROOT."
        )
    has_registry = find_spec("torchtitan.models.llama3.config_registry")
    make = of_release_0_3 if has_registry else of_release_0_4
    config = make(recipe, int(os.environ["BATCH_SIZE"]))
    config.training.steps = int(os.environ["STEPS"])
    config.metrics.log_freq = min(10, config.training.steps)
    config.profiler.enable_profiling = False
    return config
