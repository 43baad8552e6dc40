"""Small random chat models that transformers made, for generating and exporting."""

import functools
import json

import torch
import transformers
from command import output
from small_tokenizers import PROSE, trained
from test_lora import END_OF_TURN, TEMPLATE
from test_transformers import CONFIGS, VOCAB, random_model

WORDS = [word for word in PROSE.split() if word.isalpha()]
PROMPTS = [" ".join(WORDS[9 * i :][: 1 + i % 6]) for i in range(7)]
# Rows of whole blocks, which GGUF can quantize.
CONFIGS_OF_BLOCKS = {
    "llama blocks": lambda: transformers.LlamaConfig(
        vocab_size=VOCAB + 3,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
        eos_token_id=0,
    )
}


@functools.cache
def _words(form):
    words = trained(form, 400)
    words.add_special_tokens([END_OF_TURN])
    return words


def save_base(folder, kind, template=TEMPLATE, form="llama3"):
    """Returns the model and its tokenizer."""
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=_words(form), eos_token="<|end_of_text|>", chat_template=template
    )
    torch.manual_seed(0)
    model = (
        random_model(kind)
        if kind in CONFIGS
        else transformers.AutoModelForCausalLM.from_config(CONFIGS_OF_BLOCKS[kind]()).eval()
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def generated(model, data, *words, **flags):
    lines = output("generate", model, *words, data=data, **flags).split("\n")[:-1]
    return [json.loads(line) for line in lines]


def outputs(model, data, *words, **flags):
    return [row["output"] for row in generated(model, data, *words, **flags)]
