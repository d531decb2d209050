"""Each model family, as a random model of odd shape, against transformers and llama.cpp."""

import copy
import functools
import json
import string
import subprocess
from pathlib import Path

import torch
from peer import assert_same, check, run
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from models.common import (
    BUILD,
    FP32,
    KEPT,
    assert_scores_as,
    ids_of,
    make_shards,
    read_log,
    scramble,
    shakespeare,
)
from models.exported import GREEDY, LENGTH, llama_cpp_text
from models.imported import write_byte_tokenizer

# The table has more rows than the tokenizer has tokens, and the heads are wider than the model.
SHAPE = dict(vocab_size=275, max_position_embeddings=512, num_hidden_layers=3, hidden_size=36)
SHAPE |= dict(intermediate_size=50, num_attention_heads=6, num_key_value_heads=2, head_dim=14)
SHAPE |= dict(bos_token_id=None, eos_token_id=None, pad_token_id=None)
TEXT_SIZE = 300  # past every window, two tiles of keys, and the first RoPE table
LETTERS = string.ascii_letters + " "
PROMPT = "Before we proceed any further hear me speak You are all resolved rather to die"

LINEAR = dict(rope_type="linear", rope_theta=700.0, factor=2.5)
LLAMA3 = dict(rope_type="llama3", rope_theta=900.0, factor=6.0, low_freq_factor=1.5)
LLAMA3 |= dict(high_freq_factor=5.0, original_max_position_embeddings=90)
GEMMA_ROPE = dict(
    full_attention=LINEAR, sliding_attention=dict(rope_type="default", rope_theta=60.0)
)
GEMMA = dict(sliding_window=21, rope_parameters=GEMMA_ROPE, num_hidden_layers=7)
QWEN_WINDOW = dict(use_sliding_window=True, sliding_window=37, max_window_layers=1)

# Its type, its settings, and the one that GGUF cannot express, if any.
CASES = {
    "llama3": ("llama", dict(rope_parameters=LLAMA3, tie_word_embeddings=True), None),
    "llama-linear": ("llama", dict(rope_parameters=LINEAR, attention_bias=True), None),
    "llama-mlp-bias": ("llama", dict(mlp_bias=True), None),
    "mistral": ("mistral", dict(sliding_window=37), "window = 37"),
    "mistral-full": ("mistral", dict(sliding_window=None, hidden_size=35), None),
    "qwen2": ("qwen2", dict(head_dim=6), None),
    "qwen2-wide": ("qwen2", {}, "do not add up to the width"),
    "qwen2-window": ("qwen2", dict(head_dim=6) | QWEN_WINDOW, "window = 37"),
    "qwen3": ("qwen3", dict(tie_word_embeddings=True), None),
    "qwen3-biased": ("qwen3", dict(attention_bias=True), "attention-out-bias"),
    "qwen3-llama3": ("qwen3", dict(rope_parameters=LLAMA3), "rope-llama3-factor"),
    "smollm3": ("smollm3", dict(num_hidden_layers=5), None),
    "smollm3-second": ("smollm3", dict(no_rope_layer_interval=2), "nope-every = 2"),
    "gemma3": ("gemma3_text", GEMMA | dict(query_pre_attn_scalar=14), None),
    "gemma3-256": ("gemma3_text", GEMMA | dict(head_dim=256, sliding_window_pattern=3), None),
    "gemma3-scale": ("gemma3_text", GEMMA | dict(query_pre_attn_scalar=9), "attention-scalar = 9"),
    "gemma3-full": ("gemma3_text", dict(query_pre_attn_scalar=14, sliding_window_pattern=1), None),
}


def random_model(model_type, settings):
    config = AutoConfig.for_model(model_type, **copy.deepcopy(settings))
    return scramble(AutoModelForCausalLM.from_config(config))


def model_of(name):
    model_type, settings, _ = CASES[name]
    return random_model(model_type, SHAPE | settings)


def imported(model, folder):
    model.save_pretrained(folder)
    write_byte_tokenizer(folder)
    run("ckpt-convert", folder, f"{folder}.safetensors")
    return f"{folder}.safetensors"


def save_answers(model, ids, path):
    """For tests/recorded/compare.c. The gradients get our names by being converted as weights."""
    logits = model(ids[:, :-1]).logits.flatten(0, 1)
    torch.nn.functional.cross_entropy(logits, ids[:, 1:].flatten()).backward()
    gradients = copy.deepcopy(model)
    for theirs, own in zip(model.parameters(), gradients.parameters(), strict=True):
        own.data = theirs.grad
    gradients.save_pretrained("gradients")
    Path("one.json").write_bytes(run("tok", "--train", "chars", stdin=b"a"))
    run("ckpt-convert", "-v", "one.json", "gradients", "gradients.safetensors")
    tensors = load_file("gradients.safetensors").items()
    answers = {f"gradient.{name}": x for name, x in tensors if x.is_floating_point()}
    save_file(answers | {"ids": ids.int(), "logits": logits.detach()}, path)


@check
def each_family_has_transformers_logits_and_gradients():
    for name in CASES:
        model = model_of(name)
        path = imported(model, name)
        save_answers(model, torch.randint(SHAPE["vocab_size"], (2, TEXT_SIZE)), "answers")
        run(BUILD / "tests/compare", path, "answers")


@check
def each_family_is_read_in_the_spelling_of_transformers_4():
    for name in ["llama3", "llama-linear", "qwen2-window", "smollm3-second", "gemma3-256"]:
        path = imported(model_of(name), name)
        config = json.loads(Path(name, "config.json").read_text())
        rope = config.pop("rope_parameters")
        if "full_attention" in rope:
            config["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
            rope = rope["full_attention"]
        config["rope_theta"] = rope.pop("rope_theta")
        rope["type"] = rope.pop("rope_type")
        config |= {"rope_scaling": rope, "layer_types": None, "no_rope_layers": None}
        Path(name, "config.json").write_text(json.dumps(config))
        run("ckpt-convert", name, "older")
        assert Path("older").read_bytes() == Path(path).read_bytes(), name


@functools.cache
def speaking_model(name):
    """A checkpoint whose greedy text is varied letters, and that text."""
    model = model_of(name)
    is_letter = torch.zeros(SHAPE["vocab_size"], 1)
    is_letter[ids_of(imported(model, name), LETTERS.encode())] = 1
    model.lm_head.weight.data *= is_letter
    for block in model.model.layers:  # diffuse attention gives every position the same output
        block.self_attn.q_proj.weight.data *= 3
        if hasattr(block.self_attn, "q_norm"):
            block.self_attn.q_norm.weight.data += 2
    for _ in range(10):
        model.model.norm.weight.data.normal_(0, 3)  # with one sign, a tied model repeats itself
        path = imported(model, Path(KEPT.name, f"speaking-{name}"))
        text = run("sample", path, *FP32, *GREEDY, "-p", PROMPT).decode()
        if len(text) == LENGTH and len(set(text)) > 6:
            return path, text
    raise AssertionError(f"{name} says too little to show anything: {text!r}")


@check
def each_family_exported_gives_our_greedy_text_in_transformers():
    for name in CASES:
        path, text = speaking_model(name)
        run("ckpt-convert", "--to", "hf", path, f"{name}-again")
        model = AutoModelForCausalLM.from_pretrained(f"{name}-again")
        assert model.config.model_type == CASES[name][0], name
        prompt = torch.tensor([ids_of(path, PROMPT.encode())])
        ids = model.generate(prompt, do_sample=False, max_new_tokens=LENGTH)[0, prompt.shape[1] :]
        assert_same(ids_of(path, text.encode()), ids.tolist(), name)


@check
def each_family_gives_our_greedy_text_in_llama_cpp_or_is_refused_by_name():
    exact = ["--no-conversation", "-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    for name, (_, _, obstacle) in CASES.items():
        path, text = speaking_model(name)
        command = ["ckpt-convert", path, f"{name}.gguf"]
        if obstacle:
            result = subprocess.run(command, capture_output=True, text=True)
            assert result.returncode == 1 and obstacle in result.stderr, f"{name}: {result.stderr}"
        else:
            run(*command)
            assert_same(text, llama_cpp_text(f"{name}.gguf", PROMPT, *exact), name)
            assert run("sample", f"{name}.gguf", *FP32, *GREEDY, "-p", PROMPT).decode() == text, (
                name
            )


@check
def each_family_is_fine_tuned_and_taken_back_to_transformers():
    for name in ["llama3", "mistral", "qwen2", "qwen3", "smollm3", "gemma3"]:
        path = imported(model_of(name), name)
        shards = make_shards(shakespeare(3000), ["-v", path], ["--val", 0], f"{name}-shards")
        recipe = "--threads 1 --context 64 --batch 2 --steps 20 --lr 0.01"
        run("train", *FP32, *recipe.split(), "--init", path, "-o", f"{name}-run", shards)
        losses = [float(row["loss"]) for row in read_log(f"{name}-run")]
        assert losses[-1] < losses[0] - 1, f"{name}: {losses}"
        tuned = f"{name}-run/final.safetensors"
        run("ckpt-convert", "--to", "hf", tuned, f"{name}-tuned")
        model = AutoModelForCausalLM.from_pretrained(f"{name}-tuned")
        assert_scores_as(tuned, shakespeare(TEXT_SIZE), lambda ids, m=model: m(ids).logits, name)


def record_cases(folder, tokens):
    """A tiny model of each family, as transformers saves it, and its answers."""
    shape = SHAPE | dict(vocab_size=tokens + 3, max_position_embeddings=16, num_hidden_layers=2)
    shape |= dict(hidden_size=6, intermediate_size=5, num_attention_heads=2)
    shape |= dict(num_key_value_heads=1, head_dim=4)
    llama3 = LLAMA3 | dict(rope_theta=9.0, original_max_position_embeddings=12, low_freq_factor=1.0)
    gemma = dict(sliding_window=3, sliding_window_pattern=2, query_pre_attn_scalar=7)
    cases = {
        "llama": dict(rope_parameters=llama3, attention_bias=True),
        "mistral": dict(sliding_window=4, rope_parameters=LINEAR),
        "qwen2": QWEN_WINDOW | dict(sliding_window=5),
        "qwen3": dict(tie_word_embeddings=True),
        "smollm3": dict(no_rope_layer_interval=2, mlp_bias=True),
        "gemma3_text": gemma | dict(rope_parameters=GEMMA_ROPE),
    }
    for name, settings in cases.items():
        model = random_model(name, shape | settings)
        model.save_pretrained(folder / name)
        (folder / name / "generation_config.json").unlink()
        save_answers(model, torch.randint(tokens, (1, 13)), folder / f"{name}-answers.safetensors")
