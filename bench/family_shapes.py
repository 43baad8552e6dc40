"""Models with random weights at the shapes of Qwen3-0.6B, Gemma 3 270M and a small mixture."""

import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

# The ids of the special tokens are those of the tokenizer that is copied in.
COMMON = {"tie_word_embeddings": True, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
SHAPES: dict[str, dict[str, Any]] = {
    "Qwen3-0.6B": {"model_type": "qwen3", "vocab_size": 151936, "num_hidden_layers": 28}
    | {"hidden_size": 1024, "intermediate_size": 3072, "head_dim": 128}
    | {"num_attention_heads": 16, "num_key_value_heads": 8},
    "Gemma 3 270M": {"model_type": "gemma3_text", "vocab_size": 262144, "num_hidden_layers": 18}
    | {"hidden_size": 640, "intermediate_size": 2048, "head_dim": 256, "sliding_window": 512}
    | {"num_attention_heads": 4, "num_key_value_heads": 1},
    "mixture": {"model_type": "qwen3_moe", "vocab_size": 49152, "num_hidden_layers": 12}
    | {"hidden_size": 512, "moe_intermediate_size": 256, "head_dim": 64}
    | {"num_attention_heads": 8, "num_key_value_heads": 4}
    | {"num_experts": 32, "num_experts_per_tok": 4, "norm_topk_prob": True},
}


def write_model(shape: str, tokenizer: Path, folder: Path) -> None:
    """In bfloat16, as such models are published."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(**COMMON | SHAPES[shape])
    AutoModelForCausalLM.from_config(config).to(torch.bfloat16).save_pretrained(folder)
    for path in tokenizer.glob("tokenizer*.json"):
        shutil.copy(path, folder)
