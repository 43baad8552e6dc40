"""The family orthic in float64 PyTorch, written from the manual."""

import json

import torch
from safetensors.torch import load_file
from torch.nn import functional

MASK = 2**64 - 1


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def bits(key, index):
    return mix(key + (index + 1) * 0x9E3779B97F4A7C15 & MASK)


def rms(x):
    return functional.rms_norm(x, x.shape[-1:], eps=2**-23)


class Reference:
    def __init__(self, folder):
        self.config = json.loads((folder / "config.json").read_text())
        stored = load_file(folder / "model.safetensors")
        self.weights = {name: each.double().requires_grad_() for name, each in stored.items()}

    def weight(self, module):
        return self.weights.get(f"transformer.{module}.weight")

    def embed(self, tokens):
        rows = []
        for position, token in enumerate(tokens):
            row, state = self.weight("wte")[token], mix(token + 1)
            for back in range(1, min(self.config["ngram_order"], position + 1)):
                state = bits(state, tokens[position - back])
                row = row + self.weight("ngrams")[state % self.config["ngram_rows"]]
            rows.append(row)
        return torch.stack(rows)

    def convolve(self, x, module):
        taps = self.weight(module)
        if taps is None:
            return x
        padded = functional.pad(x.T, (len(taps) - 1, 0))
        return x + functional.conv1d(padded, taps.flip(0).T[:, None], groups=x.shape[1]).T

    def attend(self, x, tokens, layer):
        c, at = self.config, torch.arange(len(tokens))
        q, k, v = (x @ self.weight(f"h.{layer}.attn.c_{name}").T for name in "qkv")
        if c["value_embeddings"]:
            v = v + self.weight("value_embeddings")[layer * c["vocab_size"] + torch.tensor(tokens)]
        q, k, v = (part.unflatten(1, (c["n_head"], -1)).transpose(0, 1) for part in (q, k, v))
        half = q.shape[-1] // 2
        turn = torch.polar(
            torch.ones(1).double(), -torch.outer(at, 1e4 ** (-torch.arange(half).double() / half))
        )
        q, k = (torch.complex(*part.chunk(2, -1)) * turn for part in (q, k))
        q, k = (rms(torch.cat([part.real, part.imag], -1)) for part in (q, k))
        window = c["sliding_window"] if c["layer_types"][layer] == "sliding_attention" else len(at)
        seen = (at[:, None] >= at) & (at[:, None] - at < window)
        mixed = functional.scaled_dot_product_attention(q, k, v, seen).transpose(0, 1).flatten(1)
        return mixed @ self.weight(f"h.{layer}.attn.c_proj").T

    def logits(self, tokens):
        x = self.embed(tokens)
        for i in range(self.config["n_layer"]):
            x = x + self.attend(self.convolve(rms(x), f"h.{i}.attn.conv"), tokens, i)
            hidden = self.convolve(rms(x), f"h.{i}.mlp.conv") @ self.weight(f"h.{i}.mlp.c_fc").T
            x = x + hidden.relu().square() @ self.weight(f"h.{i}.mlp.c_proj").T
        return rms(x) @ self.weights["lm_head.weight"].T

    def loss(self, tokens):
        return functional.cross_entropy(self.logits(tokens[:-1]), torch.tensor(tokens[1:]))
