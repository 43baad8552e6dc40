"""Small random models of the families that descend from Llama, as transformers makes them."""

import copy

import torch
import transformers
from small_tokenizers import trained
from test_lora import END_OF_TURN, TEMPLATE

VOCAB, LENGTH, WINDOW = 405, 150, 37
FULL, SLIDING = "full_attention", "sliding_attention"
YARN = {"rope_type": "yarn", "rope_theta": 300.0, "factor": 4.0}
YARN |= {"original_max_position_embeddings": 64}
LINEAR = {"rope_type": "linear", "rope_theta": 2000.0, "factor": 3.0}
WINDOWS = {"use_sliding_window": True, "sliding_window": WINDOW}
EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "router_aux_loss_coef": 0.3}
COMMON = {"vocab_size": VOCAB, "hidden_size": 36, "intermediate_size": 50, "num_hidden_layers": 3}
COMMON |= {"num_attention_heads": 6, "num_key_value_heads": 2, "max_position_embeddings": 256}
COMMON |= {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": None, "initializer_range": 0.15}


def gemma_rope(full):
    return {FULL: full, SLIDING: {"rope_type": "default", "rope_theta": 70.0}}


# With as many of a family's options as go together.
ODD = {
    "llama": {"rope_parameters": YARN | {"beta_fast": 8, "beta_slow": 2, "attention_factor": 1.3}},
    "mistral": {"sliding_window": WINDOW, "head_dim": 10, "rope_parameters": LINEAR},
    "qwen2": WINDOWS | {"max_window_layers": 1, "rope_parameters": YARN, "head_dim": 14},
    "qwen3": WINDOWS
    | {"layer_types": [SLIDING, FULL, SLIDING], "head_dim": 18, "attention_bias": True}
    | {"rope_parameters": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
    "smollm3": WINDOWS | {"no_rope_layer_interval": 2, "mlp_bias": True, "attention_bias": True},
    "gemma3_text": {"sliding_window": WINDOW, "sliding_window_pattern": 2, "head_dim": 10}
    | {"query_pre_attn_scalar": 23, "attention_bias": True, "rope_parameters": gemma_rope(YARN)},
    "qwen3_moe": WINDOWS | EXPERTS | {"moe_intermediate_size": 22, "head_dim": 10},
    "olmoe": EXPERTS | {"norm_topk_prob": True, "attention_bias": True},
}
# With those that llama.cpp has.
PLAIN = {
    "llama": {"rope_parameters": YARN | {"attention_factor": 1.3}},
    "mistral": {"sliding_window": None, "head_dim": 10, "rope_parameters": LINEAR},
    "qwen2": {"rope_parameters": YARN, "tie_word_embeddings": True},
    "qwen3": {"head_dim": 128, "num_attention_heads": 2, "num_key_value_heads": 1},  # 512 in all
    "smollm3": {"num_hidden_layers": 5},
    "gemma3_text": ODD["gemma3_text"]
    | {"attention_bias": False, "rope_parameters": gemma_rope(LINEAR)},
    "qwen3_moe": EXPERTS | {"moe_intermediate_size": 22, "head_dim": 10, "norm_topk_prob": True},
    "olmoe": EXPERTS | {"num_key_value_heads": 6},
}
MIXTURES = ("qwen3_moe", "olmoe")


def perturbed_model(family, options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **copy.deepcopy(COMMON | options))
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for weight in model.parameters():
        weight.data += (0.3 if weight.dim() == 1 else 0.02) * torch.randn_like(weight)
    return model


def save_models(root, options_by_family):
    words = trained("llama3", 400)
    words.add_special_tokens([END_OF_TURN])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<|end_of_text|>", chat_template=TEMPLATE
    )
    for family, options in options_by_family.items():
        perturbed_model(family, options).save_pretrained(root / family)
        tokenizer.save_pretrained(root / family)
    return root


def by_stored_name(tensors):
    """transformers stacks the experts in memory, and its files have a tensor for each."""
    stored = {}
    for name, tensor in tensors.items():
        start, stacked, module = name.rpartition(".experts.")
        if not stacked:
            stored[name] = tensor
            continue
        parts = ["gate_proj", "up_proj"] if module == "gate_up_proj" else [module]
        for expert, matrix in enumerate(tensor):
            for part, rows in zip(parts, matrix.chunk(len(parts)), strict=True):
                stored[f"{start}.experts.{expert}.{part}.weight"] = rows
    return stored
