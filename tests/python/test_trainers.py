"""The package in transformers, PEFT and TRL."""

import copy
import pickle

import datasets
import orthic
import peft
import pytest
import torch
import transformers
import trl
from small_tokenizers import trained
from test_grouping import roles
from torch import nn

SIZES = {"vocab_size": 405, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8}


def small(family="llama", auto=transformers.AutoModelForCausalLM, **keys):
    return auto.from_config(transformers.AutoConfig.for_model(family, **SIZES | keys))


def arguments(kind, folder):
    steps = {"max_steps": 30, "save_steps": 20, "logging_steps": 10}
    return kind(folder, **steps, report_to=[], use_cpu=True, bf16=False, disable_tqdm=True)


def assert_learns_and_resumes(make_trainer, folder, share):
    first = make_trainer()
    first.train()
    losses = [line["loss"] for line in first.state.log_history if "loss" in line]
    assert losses[-1] < share * losses[0]
    second = make_trainer()
    second.train(resume_from_checkpoint=str(folder / "checkpoint-20"))
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict())


@pytest.mark.parametrize("kind", [orthic.Muon, orthic.optim.Muon])
def test_gpt2_learns_in_the_trainer_of_transformers(tmp_path, kind):
    sizes = {"vocab_size": 20, "n_positions": 16, "n_embd": 16, "n_layer": 1, "n_head": 2}
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    )
    assert roles(model)["transformer.h.0.mlp.c_fc.weight"] == "transposed"
    assert roles(model)["transformer.wte.weight"] == "adamw"
    texts = (torch.arange(16) + torch.arange(64)[:, None]) % 20
    rows = [{"input_ids": ids, "labels": ids} for ids in texts]

    def trainer():
        own, settings = copy.deepcopy(model), arguments(transformers.TrainingArguments, tmp_path)
        optimizer = kind(orthic.param_groups(own), lr=0.02)
        return transformers.Trainer(own, settings, train_dataset=rows, optimizers=(optimizer, None))

    assert_learns_and_resumes(trainer, tmp_path, 0.6)


def test_an_adapter_learns_in_trl(tmp_path):
    model = small(initializer_range=0.3)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=trained("gpt2", 400))
    tokenizer.eos_token = tokenizer.convert_ids_to_tokens(0)
    rows = datasets.Dataset.from_dict({"text": [f"the value is {i % 4}" for i in range(64)]})

    def trainer():
        return trl.SFTTrainer(
            copy.deepcopy(model),
            arguments(trl.SFTConfig, tmp_path),
            train_dataset=rows,
            processing_class=tokenizer,
            peft_config=peft.LoraConfig(target_modules="all-linear"),
            optimizer_cls_and_kwargs=(orthic.optim.Muon, {"lr": 0.05}),
        )

    assert_learns_and_resumes(trainer, tmp_path, 0.9)


@pytest.mark.parametrize(
    ("auto", "keys"),
    [
        ("CausalLM", {"modules_to_save": ["lm_head", "embed_tokens", "norm"]}),
        ("CausalLM", {"target_modules": ["q_proj", "lm_head", "embed_tokens"], "use_dora": True}),
        ("CausalLM", {"trainable_token_indices": [3, 4]}),
        ("SequenceClassification", {"task_type": "SEQ_CLS"}),
        ("SequenceClassification", {"target_modules": ["q_proj", "score"]}),
    ],
)
def test_what_peft_wraps_keeps_its_role(auto, keys):
    model = small(auto=getattr(transformers, f"AutoModelFor{auto}"))
    model = peft.get_peft_model(model, peft.LoraConfig(**{"target_modules": ["q_proj"]} | keys))
    for found in (roles(model), roles(nn.DataParallel(model)), roles(model.requires_grad_())):
        assert set(found.values()) == {"matrix", "adamw"}
        for name, role in found.items():
            assert (role == "matrix") == ("_proj" in name and "magnitude" not in name), name


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("family", "count"),
    [("llama", 5), ("qwen2", 5), ("qwen3", 9), ("gemma", 5), ("gemma2", 9), ("gemma3_text", 13)],
)
def test_the_norms_of_transformers_are_swapped(family, count, dtype):
    theirs, tokens = small(family, rms_norm_eps=1e-3).to(dtype), torch.randint(405, (2, 9))
    for vector in (weight.data for weight in theirs.parameters() if weight.dim() == 1):
        vector += 0.3 * torch.randn_like(vector)
    ours = pickle.loads(pickle.dumps(orthic.nn.swap_norms(copy.deepcopy(theirs))))
    pairs = list(zip(ours.modules(), theirs.modules(), strict=True))
    assert sum(type(own) is not type(other) for own, other in pairs) == count
    assert all(isinstance(own, type(other)) for own, other in pairs)
    results = []
    for model in (ours, theirs, copy.deepcopy(theirs).float()):
        output = model(tokens, labels=tokens)
        results.append((output.logits, *torch.autograd.grad(output.loss, model.parameters())))
    share = 1e-4 if dtype == torch.float32 else 0.02
    for own, other, exact in zip(*results, strict=True):
        assert own.dtype == other.dtype
        # A gradient whose terms nearly cancel is far off in transformers' bfloat16 too.
        assert (own - exact).norm() < share * exact.norm() + 2 * (other - exact).norm()


def test_all_norms_of_smollm2s_shape_are_swapped_before_it_has_weights():
    with torch.device("meta"):
        model = orthic.nn.swap_norms(small(num_hidden_layers=30, hidden_size=576))
    assert sum(type(module).__module__.startswith("orthic") for module in model.modules()) == 61


def test_a_norm_that_computes_something_else_stays():
    llamas = transformers.models.llama.modeling_llama.LlamaRMSNorm

    def forward(self, x):
        return self.weight * x / (x.square().mean(-1, keepdim=True).sqrt() + self.variance_epsilon)

    kind = type("OddRMSNorm", (llamas,), {"forward": forward, "__module__": llamas.__module__})
    with pytest.warns(UserWarning, match="swapped nothing: the model has OddRMSNorm"):
        assert type(orthic.nn.swap_norms(kind(8))) is kind
    with pytest.warns(UserWarning, match="swap_mole swapped nothing"):
        orthic.nn.swap_mole(kind(8))


def test_gpt2_gives_the_same_logits_after_the_swap():
    config = transformers.GPT2Config(vocab_size=50, n_embd=32, n_layer=2, n_head=2)
    model = transformers.GPT2LMHeadModel(config).eval()
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    tokens, keys = torch.randint(50, (2, 9)), list(model.state_dict())
    expected = model(tokens).logits
    assert orthic.nn.swap_norms(model) is model and list(model.state_dict()) == keys
    assert sum(isinstance(module, orthic.nn.LayerNorm) for module in model.modules()) == 5
    torch.testing.assert_close(model(tokens).logits, expected)
