"""LoRA against PEFT: gradients, curves, adapters both ways, and merged models in llama.cpp."""

import json

import torch
from peer import assert_same, check, run
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM

from models.common import (
    FP32,
    assert_close,
    logprobs_in,
    make_shards,
    our_logprobs,
    read_log,
    scramble,
    shakespeare,
)
from models.exported import GREEDY, llama_cpp_text, trained
from models.imported import write_byte_tokenizer

SHAPE = dict(vocab_size=259, max_position_embeddings=64, num_hidden_layers=2, hidden_size=32)
SHAPE |= dict(num_attention_heads=4, bos_token_id=None, eos_token_id=None, pad_token_id=None)
GATED = SHAPE | dict(intermediate_size=40, num_key_value_heads=2, head_dim=8)
FAMILIES = {
    "gpt2": SHAPE | dict(resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0),
    "llama": GATED,
    "mistral": GATED | dict(sliding_window=9),
    "qwen2": GATED,
    "qwen3": GATED | dict(head_dim=12),
    "smollm3": GATED | dict(no_rope_layer_interval=2),
    "gemma3_text": GATED | dict(sliding_window=9, sliding_window_pattern=2),
}
TURNS = {"Who?": "A small model.", "And where is it?": "Here", "2 + 2?": "It is 4, or so."}
STEPS, RATE = 20, 0.01


def adapted(family, **settings):
    """Saved as FAMILY, and its adapter as FAMILY-lora. B is random, so that A has a gradient."""
    base = scramble(
        AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **FAMILIES[family]))
    )
    base.save_pretrained(family)
    write_byte_tokenizer(family)
    usual = dict(r=4, lora_alpha=6, target_modules="all-linear", init_lora_weights=False)
    config = LoraConfig(**usual | settings, fan_in_fan_out=family == "gpt2")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(family), config)
    model.save_pretrained(f"{family}-lora")
    return model


def conversations(vocabulary):
    """Writes `shards`, and returns each conversation's ids and labels."""
    lines, examples = [], []
    for question, reply in TURNS.items():
        messages = [dict(role="user", content=question), dict(role="assistant", content=reply)]
        lines.append(json.dumps(dict(messages=messages)))
        text = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{reply}<|im_end|>"
        ids = run("tok", "-v", vocabulary, "--special", "--ids", stdin=text.encode()).split()
        ids = torch.tensor([[int(word) for word in ids]])
        labels = ids.clone()
        labels[0, : -len(reply) - 1] = -100
        examples.append((ids, labels))
    make_shards("\n".join(lines).encode(), ["--chat", "-v", vocabulary], ["--val", 0])
    return examples


def loss_of(model, examples):
    counts = [(labels >= 0).sum() for _, labels in examples]
    losses = [model(input_ids=ids, labels=labels).loss for ids, labels in examples]
    return sum(loss * count for loss, count in zip(losses, counts, strict=True)) / sum(counts)


def tune(family, recipe):
    options = f"--batch {len(TURNS)} --schedule constant --warmup 0 --dropout 0 {recipe}".split()
    run("train", *FP32, "--threads", 1, "--force", "--init", f"{family}-lora", *options, "shards")


@check
def loras_gradients_and_curve_are_pefts_in_every_family():
    """After one step of SGD, the momentum is the gradient."""
    for family in FAMILIES:
        model, examples = adapted(family), conversations(family)
        pairs = {name: x for name, x in model.named_parameters() if x.requires_grad}
        tune(family, "--steps 1 --optimizer sgd --clip 0")
        ours = load_file("run/last.safetensors")
        assert sum(name.startswith("first_moment.") for name in ours) == len(pairs), family
        loss_of(model, examples).backward()
        errors = [
            (ours["first_moment." + name.replace(".default", "")] - x.grad).norm() / x.grad.norm()
            for name, x in pairs.items()
        ]
        assert max(errors) < 1e-4, f"{family}: a gradient is off by {max(errors):.2g} of its length"

        tune(family, f"--steps {STEPS} --lr {RATE}")
        optimizer = torch.optim.AdamW(pairs.values(), RATE, (0.9, 0.99), weight_decay=0)
        theirs = []
        for _ in range(STEPS):
            optimizer.zero_grad()
            loss = loss_of(model, examples)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(pairs.values(), 1)
            optimizer.step()
            theirs.append(loss.item())
        assert theirs[-1] < theirs[0] - 0.5, f"{family} has learned too little to show anything"
        curve = torch.tensor([float(row["loss"]) for row in read_log("run") if row["loss"]])
        assert_close(curve, torch.tensor(theirs), 1e-3, family)
        distance = (curve - torch.tensor(theirs)).abs().max()
        print(f"# {family}: gradients within {max(errors):.1e}, losses within {distance:.1e}")


def assert_scores_as_peft(path, model, label):
    text = shakespeare(65)
    ids = list(text)
    theirs = logprobs_in(model(input_ids=torch.tensor([ids[:-1]])).logits[0], ids)
    assert_close(our_logprobs(path, text), theirs, 1e-4, label)


@check
def pefts_adapters_load_here_and_merge():
    for family, settings in [
        ("gpt2", dict(target_modules=["c_attn", "mlp.c_proj"])),
        ("llama", dict(target_modules=["k_proj", "up_proj"], layers_to_transform=[1])),
        ("qwen3", dict(use_rslora=True)),
    ]:
        model = adapted(family, **settings)
        assert_scores_as_peft(f"{family}-lora", model, family)
        run("ckpt-convert", "--to", "hf", f"{family}-lora", f"{family}-merged")
        merged = AutoModelForCausalLM.from_pretrained(f"{family}-merged")
        assert_scores_as_peft(f"{family}-lora", merged, f"{family}, merged")


@check
def our_adapters_load_in_peft_even_from_a_gguf_base():
    """Llama's GGUF has the rows of its queries and keys in another order."""
    for family, base, targets in [
        ("gpt2", "gpt2", "c_attn,attn.c_proj"),
        ("gemma3_text", "gemma3_text", "all-linear"),
        ("llama", "llama.gguf", "all-linear"),
    ]:
        theirs = adapted(family)
        if base != family:
            run("ckpt-convert", family, base)
            run("ckpt-convert", "--base", base, f"{family}-lora", "merged")
            assert_scores_as_peft("merged", theirs, f"PEFT's on {base}")
        conversations(base)
        recipe = f"--lora 3 --lora-targets {targets} --steps 10 --lr 0.02 -o {family}-run".split()
        run("train", *FP32, "--threads", 1, "--init", base, *recipe, "shards")
        run("ckpt-convert", "--to", "peft", f"{family}-run/final.safetensors", f"{family}-ours")
        model = AutoModelForCausalLM.from_pretrained(family)
        model = PeftModel.from_pretrained(model, f"{family}-ours")
        assert_scores_as_peft(f"{family}-run/final.safetensors", model, base)


@check
def a_merged_gguf_gives_our_greedy_text_in_llama_cpp():
    run("ckpt-convert", trained("llama-bytes"), "base.gguf")
    text, prompt = b"The quick brown fox jumps over the lazy dog, twice.\n" * 8, "The quick"
    make_shards(text, ["-v", "base.gguf"], ["--val", 0])
    recipe = ["--lora", 8, "--steps", 100, "--lr", 0.01, "--batch", 4]
    run("train", *FP32, "--threads", 1, "--init", "base.gguf", *recipe, "shards")
    ours = run("sample", "run/final.safetensors", *FP32, *GREEDY, "-p", prompt).decode()
    assert "brown fox" in ours, f"the adapter has learned too little to show anything: {ours!r}"
    run("ckpt-convert", "run/final.safetensors", "merged.gguf")
    assert_same(ours, llama_cpp_text("merged.gguf", prompt, "--no-conversation"), "merged")
