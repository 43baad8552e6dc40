"""Model folders without weights, with TRL's chat templates, and what `orthic preview` shows."""

import functools
import importlib.util
import itertools
import json
from pathlib import Path

from command import output
from small_tokenizers import trained
from transformers import AutoTokenizer

TEMPLATES = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
SPECIAL = (
    "<|im_start|> <|im_end|> <|im_sep|> <|start_header_id|> <|end_header_id|> <|eot_id|> "
    "<|eom_id|> <|python_tag|> <start_of_turn> <end_of_turn> <|system|> <|user|> <|assistant|> "
    "<|end|> <end_of_utterance>"
)
EOS = "<|end_of_text|>"


def template(name):
    return (TEMPLATES / f"{name}.jinja").read_text()


@functools.cache
def tokenizer_text(form):
    tokenizer = trained(form)
    tokenizer.add_special_tokens(SPECIAL.split())
    tokenizer.add_tokens(["<tool_call>", "</tool_call>", "</think>"])
    return tokenizer.to_str()


def model_folder(folder, source=None, form="llama3", **options):
    folder.mkdir(exist_ok=True)
    config = {"model_type": "llama", "vocab_size": 1000, "hidden_size": 16, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 2, "intermediate_size": 16, "max_position_embeddings": 8192}
    names = {"bos_token": "<|begin_of_text|>", "eos_token": EOS}
    names |= {"tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").touch()
    (folder / "tokenizer.json").write_text(tokenizer_text(form))
    (folder / "tokenizer_config.json").write_text(json.dumps(names | options))
    if source is not None:
        (folder / "chat_template.jinja").write_text(source)
    return folder


def tokenizer_of(folder):
    return AutoTokenizer.from_pretrained(folder)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def preview(model, data, **flags):
    lines = output("preview", "--json", init=model, data=data, **{"rows": 0} | flags)
    return [json.loads(line) for line in lines.splitlines()]


def ids_of(tokenizer, row):
    variables = {"tools": row.get("tools")} | row.get("chat_template_kwargs", {})
    return tokenizer.apply_chat_template(row["messages"], **variables)["input_ids"]


def runs(tokenizer, shown):
    """The texts outside and inside the loss, in turns."""
    pairs = list(zip(shown["input_ids"], shown["labels"], strict=True))
    assert all(label in (token, -100) for token, label in pairs) and pairs[0][1] == -100
    groups = itertools.groupby(pairs, lambda pair: pair[1] != -100)
    return [tokenizer.decode([token for token, _ in group]) for _, group in groups]


def learned(tokenizer, shown):
    return runs(tokenizer, shown)[1::2]


def talk(*texts, system=None):
    roles = itertools.cycle(["user", "assistant"])
    messages = [{"role": next(roles), "content": text} for text in texts]
    return [{"role": "system", "content": system}] * (system is not None) + messages


TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Gives the {name}.",
            "parameters": {"type": "object", "properties": {key: {"type": kind}}},
        },
    }
    for name, key, kind in [("weather", "city", "string"), ("square", "n", "integer")]
]


def call(name, **arguments):
    calls = [{"type": "function", "function": {"name": name, "arguments": arguments}}]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def with_tools(name, result, **arguments):
    question, answer = talk("Use a tool.", f"It is {result}.")
    reply = {"role": "tool", "content": result}
    return {"messages": [question, call(name, **arguments), reply, answer], "tools": TOOLS}
