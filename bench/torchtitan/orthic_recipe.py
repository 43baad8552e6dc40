"""torchtitan's Llama 3 8B, as float8_training_benchmark.sh asks for it through the environment."""

import os
import sys
from importlib.util import find_spec
from typing import Any


def of_release_0_4(recipe: str, batch_size: int) -> Any:
    from torchtitan.models.llama3 import build_model_config
    from torchtitan_recipes.models import llama3

    config = llama3.llama3_8b()
    if recipe not in ("", "mxfp8"):
        sys.exit(f"This torchtitan has no float8 recipe {recipe}; use mxfp8, or release 0.3.0.")
    if recipe:
        converters = [llama3.llama3_mxfp8_linear_converter_config()]
        config.model = build_model_config(
            "8B", converters=converters, parallelism=config.parallelism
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
        converter = Float8LinearConverter.Config(
            recipe_name=recipe, filter_fqns=["lm_head"], model_compile_enabled=True
        )
        config.model_spec = model_registry("8B", converters=[converter])
    config.compile = CompileConfig(enable=True)
    config.training.local_batch_size = batch_size
    return config


def llama3_8b() -> Any:
    make = of_release_0_4 if find_spec("torchtitan_recipes") else of_release_0_3
    config = make(os.environ["FLOAT8_RECIPE"], int(os.environ["BATCH_SIZE"]))
    config.training.steps = int(os.environ["STEPS"])
    config.metrics.log_freq = min(10, config.training.steps)
    config.profiler.enable_profiling = False
    return config
