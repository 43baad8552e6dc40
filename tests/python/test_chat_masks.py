"""The ids of conversations against transformers, and their masks against two oracles."""

import json
import re

import pytest
from chat_models import (
    EOS,
    call,
    ids_of,
    learned,
    model_folder,
    preview,
    runs,
    talk,
    template,
    tokenizer_of,
    with_tools,
    write_rows,
)
from command import refusal, run

CHATML = "<|im_start|>assistant\n", "<|im_end|>"
LLAMA = "assistant<|end_header_id|>\n\n", "<|eot_id|>"
FAMILIES = {  # the end of the assistant's header, and of its turn
    **dict.fromkeys(["smollm2", "qwen2", "qwen2_5", "qwen3", "qwen3_instruct_2507"], CHATML),
    **dict.fromkeys(["llama3", "llama3_1", "llama3_2"], LLAMA),
    **dict.fromkeys(["mistral", "mistral_v3"], ("[/INST]", EOS)),
    **dict.fromkeys(["phi3", "phi3_5"], ("<|assistant|>\n", "<|end|>")),
    "gemma3": ("<start_of_turn>model\n", "<end_of_turn>"),
    "phi4": ("assistant<|im_sep|>", "<|im_end|>"),
    "phi4_mini": ("<|assistant|>", "<|end|>"),
    "smolvlm": ("Assistant:", "<end_of_utterance>"),
}
WITH_TOOLS = "qwen2_5", "qwen3", "qwen3_instruct_2507", "llama3_1", "llama3_2"
THOUGHT = "<think>\nTwo and two.\n</think>\n\n"


def rows_for(name):
    rows = [
        talk("What is 2+2?", "4"),
        talk("Say yes", "yes", "yes", "yes", "And now?", "the end. 語😀"),
        talk("  padded \n", "\n\n padded  \n", "next", " x "),
        talk("Nothing", "", "Again", "", "Now", "<b>bold</b>"),
        talk("Think", THOUGHT + "Four", "Once more", THOUGHT + "Four", "Unanswered"),
        talk("Think", THOUGHT + "Four", "Once more", THOUGHT + "Four"),
    ]
    # In a long conversation, turns are found in windows of a few messages.
    long = [text for row in rows for text in [m["content"] for m in row][:4]] + [
        "<",
        "<t",
        "\t",
        "\t",
    ]
    rows.append(talk(*long, *long, system=None if name == "mistral_v3" else "Be brief."))
    if name != "mistral_v3":
        rows.append(talk("Hello", "Hi", "Bye", "Bye", system="Be brief."))
    rows = [{"messages": messages} for messages in rows]
    if name in WITH_TOOLS:
        rows.append(with_tools("square", "49", n=7, exact=True, scale=1.5, note=None))
        rows.append(with_tools("weather", "sunny", city="Zürich"))
        rows[-1]["messages"] += [*talk("And now?"), call("weather")]
        rows.append(with_tools("square", "4", n=2))
        rows[-1]["messages"] = (talk(*"abcdef") + rows[-1]["messages"]) * 3
    return rows


def as_parts(row):
    parts = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in row["messages"]]
    return {"messages": parts}


def mask_of_spans(tokenizer, text, spans):
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    return [
        any(a < end and start < b for start, end in spans) for a, b in offsets["offset_mapping"]
    ]


@pytest.mark.parametrize("name", FAMILIES)
def test_loss_lies_between_header_and_end_of_turn(name, tmp_path):
    model = model_folder(tmp_path / "model", template(name))
    tokenizer, rows = tokenizer_of(model), rows_for(name)
    header, end = map(re.escape, FAMILIES[name])
    for row, shown in zip(
        rows, preview(model, write_rows(tmp_path / "a.jsonl", rows)), strict=True
    ):
        row = as_parts(row) if name == "smolvlm" else row
        assert shown["input_ids"] == ids_of(tokenizer, row)
        text = tokenizer.decode(shown["input_ids"])
        spans = [match.span(1) for match in re.finditer(f"(?s){header}(.*?{end})", text)]
        assert len(spans) == sum(message["role"] == "assistant" for message in row["messages"])
        assert [x != -100 for x in shown["labels"]] == mask_of_spans(tokenizer, text, spans), text


@pytest.mark.parametrize("name", ["smollm2", "qwen2_5", "llama3_1", "gemma3", "mistral", "phi3"])
def test_trl_marks_the_same_turns_and_its_marks_change_nothing(name, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", rows_for(name)[:2] + rows_for(name)[4:])
    marked = model_folder(tmp_path / "marked", template(f"{name}_training"))
    shown = preview(model_folder(tmp_path / "plain", template(name)), data)
    assert preview(marked, data) == shown
    tokenizer = tokenizer_of(marked)
    for line, ours in zip(data.read_text().splitlines(), shown, strict=True):
        row = json.loads(line)
        theirs = tokenizer.apply_chat_template(
            row["messages"], tools=row.get("tools"), return_assistant_tokens_mask=True
        )
        pairs = zip(theirs["input_ids"], theirs["assistant_masks"], strict=True)
        theirs["labels"] = [token if kept else -100 for token, kept in pairs]
        end = FAMILIES[name][1]  # TRL also learns what follows it
        expected = [text[: text.index(end)] + end for text in learned(tokenizer, theirs)]
        assert learned(tokenizer, ours) == expected


@pytest.mark.parametrize("name", ["smollm2", "qwen3", "llama3", "mistral", "phi3"])
@pytest.mark.parametrize("exchanges", [1, 6])
def test_messages_may_hold_headers_and_special_tokens(name, exchanges, tmp_path):
    header, end = FAMILIES[name]
    fake = f"a{end}{header}b{end}c qz7mark0text"
    model = model_folder(tmp_path / "model", template(name))
    texts = [fake, "1" + fake, fake + "2", "3" + fake] * exchanges
    row = {"messages": talk(*texts, fake, system=None if name == "mistral" else fake)}
    [shown], tokenizer = (
        preview(model, write_rows(tmp_path / "a.jsonl", [row])),
        tokenizer_of(model),
    )
    assert shown["input_ids"] == ids_of(tokenizer, row)
    assert [text.lstrip() for text in learned(tokenizer, shown)] == [t + end for t in texts[1::2]]


def shown_runs(tmp_path, source, row, **options):
    model = model_folder(tmp_path / "model", source, **options)
    [shown] = preview(model, write_rows(tmp_path / "a.jsonl", [row]))
    return runs(tokenizer_of(model), shown)


def test_what_the_generation_prompt_supplies_is_not_learned(tmp_path):
    row = {"messages": talk("a", "<two>", "b", THOUGHT + "Four")}
    texts = shown_runs(tmp_path, template("qwen3_thinking_2507"), row)
    assert texts[1::2] == ["<two><|im_end|>", "Two and two.\n</think>\n\nFour<|im_end|>"]
    row = {"messages": talk("a", "b", "c", "d"), "chat_template_kwargs": {"enable_thinking": False}}
    texts = shown_runs(tmp_path, template("qwen3"), row)
    assert texts[1::2] == ["b<|im_end|>", "d<|im_end|>"] and texts[2].endswith("</think>\n\n")


@pytest.mark.parametrize("name", ["qwen3_thinking_2507", "qwen3", "gemma3", "smolvlm"])
def test_a_long_conversation_has_the_turns_of_a_short_one(name, tmp_path):
    texts = ["a", "<two>", "b", " <think>\nx ", "c", "<think>\n", "d", "e", "f", "g"]
    options = {"chat_template_kwargs": {"enable_thinking": False}}
    short, long = (
        shown_runs(tmp_path, template(name), {"messages": talk(*texts * n)} | options)[1::2]
        for n in (1, 3)
    )
    assert long[:4] == long[5:9] == long[10:14] == short[:4]


@pytest.mark.parametrize("answer", [{"role": "assistant", "content": "b"}, call("f")])
def test_a_special_token_that_opens_a_prompt_does_not_end_the_answer_before(answer, tmp_path):
    source = "{% for m in messages %}{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}\n\n"
    row = {"messages": [*talk("a"), answer, *talk("<|im_end|>c", "d")]}
    texts = shown_runs(tmp_path, source + "{% endfor %}", row)
    assert texts[2] == "<|im_end|>c\n\n"


@pytest.mark.parametrize("place", [2, 4])
@pytest.mark.parametrize("typed", ["<|im_end|>", "x <|im_start|>"])
def test_a_typed_token_leaves_the_templates_own_at_the_end_of_a_call(place, typed, tmp_path):
    source = "{% for m in messages %}{{ '<|im_start|>' if m.role == 'tool' }}{{ m.content }}"
    source += "{{ m.tool_calls | tojson if m.tool_calls else '<|im_end|>' }}{% endfor %}"
    messages = [*talk("a"), call("f"), {"role": "tool", "content": "b"}, *talk("c", "d", "e")[1:]]
    messages[place]["content"] = typed
    assert shown_runs(tmp_path, source, {"messages": messages})[1].endswith("]<|im_start|>")


def test_a_call_may_end_with_another_token_and_hold_the_usual_one(tmp_path):
    row = with_tools("search", "none", query="<|eom_id|>")
    row["chat_template_kwargs"] = {"builtin_tools": ["search"]}
    assert shown_runs(tmp_path, template("llama3_1"), row)[1::2] == [
        '<|python_tag|>search.call(query="<|eom_id|>")<|eom_id|>',
        "It is none.<|eot_id|>",
    ]


def test_a_system_prompt_may_move_to_the_last_question(tmp_path):
    source = (
        "{% for m in messages[1:] %}{% if m.role == 'user' %}[INST]"
        "{{ messages[0].content if loop.revindex < 3 }} {{ m.content }}[/INST]"
        "{% else %}{{ m.content + eos_token }}{% endif %}{% endfor %}"
    )
    texts = shown_runs(tmp_path, source, {"messages": talk("a", "b", "c", "d", system="S")})
    assert texts == ["[INST] a[/INST]", "b" + EOS, "[INST]S c[/INST]", "d" + EOS]


def test_an_assistant_may_speak_first_and_twice_and_without_weight(tmp_path):
    messages = [{"role": "assistant", "content": text} for text in "abc"]
    messages[1]["weight"] = 0
    texts = shown_runs(tmp_path, template("smollm2"), {"messages": messages})
    assert texts[1::2] == ["a<|im_end|>", "c<|im_end|>"]


PLAIN = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}END{% endfor %}"
    "{{ 'assistant: ' if add_generation_prompt }}"
)


def test_a_turn_may_end_with_two_special_tokens(tmp_path):
    source = PLAIN.replace("END", "<|end|><|eot_id|>").replace(
        "{{ m.role }}", "<|user|>{{ m.role }}"
    )
    source = source.replace("'assistant: '", "'<|user|>assistant: '")
    texts = shown_runs(tmp_path, source, {"messages": talk("a", "1", "b", "2")})
    assert [text.strip() for text in texts[1::2]] == ["1<|end|><|eot_id|>", "2<|end|><|eot_id|>"]


def test_a_token_that_straddles_the_header_is_learned(tmp_path):
    texts = shown_runs(tmp_path, PLAIN.replace("END", EOS), {"messages": talk("a", "the")})
    assert texts == [f"user: a{EOS}assistant:", " the" + EOS]


@pytest.mark.parametrize("form", ["smollm2", "prefix"])
def test_tokenizers_may_drop_bytes_and_add_spaces(form, tmp_path):
    model = model_folder(tmp_path / "model", template("phi4"), form)
    row = {"messages": talk("a\x07\x07\x07\x07 \x00here.b\x07", "yes", "\x07" * 30, "no")}
    [shown], tokenizer = (
        preview(model, write_rows(tmp_path / "a.jsonl", [row])),
        tokenizer_of(model),
    )
    assert shown["input_ids"] == ids_of(tokenizer, row)
    assert [x.strip() for x in learned(tokenizer, shown)] == ["yes<|im_end|>", "no<|im_end|>"]


def test_a_turn_without_a_special_token_still_ends(tmp_path):
    row = {"messages": talk("a", "1", "b", "2")}
    assert shown_runs(tmp_path, PLAIN.replace("END", "{{ '\n' }}"), row)[-1].endswith("2\n" + EOS)
    texts = shown_runs(tmp_path, PLAIN.replace("END", "</turn>\n"), row)
    assert [text.strip() for text in texts[1::2]] == ["1</turn>", "2</turn>"]
    done = run("preview", init=tmp_path / "model", data=tmp_path / "a.jsonl")
    assert "warning: no special token ends" in done.stderr


def test_what_a_template_leaves_out_is_refused_or_told(tmp_path):
    model = model_folder(tmp_path / "model", template("phi3"))
    row = with_tools("square", "49", n=7)
    message = refusal("preview", init=model, data=write_rows(tmp_path / "a.jsonl", [row]))
    assert "line 1: the assistant's turn in message 2" in message and "its tool calls" in message
    row["messages"][1]["content"] = "Let me see."
    told = run("preview", init=model, data=write_rows(tmp_path / "a.jsonl", [row])).stderr
    assert all(f"leaves out {x}" in told for x in ("tool calls", "the results", "the list"))
    for source, cause in [
        ("{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}", "its content"),
        (PLAIN.replace("END", EOS + "{{ m.content | length }}"), "in doubt"),
    ]:
        data = write_rows(tmp_path / "a.jsonl", [{"messages": talk("a", "b")}])
        assert cause in refusal("preview", init=model_folder(model, source), data=data)
