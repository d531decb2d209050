"""GPT-2 and SmolLM2 from the hub against transformers."""

import functools
import json
from pathlib import Path

import torch
from harness import Harness
from peer import assert_same, check, hub_folder, run
from transformers import AutoTokenizer

from models.common import FP32, KEPT, assert_close, logprobs_in, make_shards, our_logprobs

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"


@functools.lru_cache(maxsize=1)
def both_sides(repository):
    """Our checkpoint, and transformers' model. One is kept at a time, for their size."""
    folder, path = hub_folder(repository), Path(KEPT.name, "published.safetensors")
    run("ckpt-convert", folder, path)
    return path, Harness(folder, torch.float32)


def compare_generation(repository, prompt):
    """Greedy decoding gives our tokens if, in one pass over them, each is the likeliest in turn."""
    path, harness = both_sides(repository)
    options = ["-t", 0, "-n", 64, "--ignore-eot", "--logprobs", "-p", prompt]
    rows = [line.split(b"\t") for line in run("sample", path, *FP32, *options).splitlines()]
    ours = [int(row[0]) for row in rows]
    assert len(ours) == 64
    ids = harness.encode(prompt) + ours
    with torch.inference_mode():
        logits = harness.model(torch.tensor([ids[:-1]])).logits[0]
    assert_same(ours, logits[-64:].argmax(-1).tolist(), "greedy tokens")
    theirs = logprobs_in(logits, ids)
    assert_close(torch.tensor([float(row[1]) for row in rows]), theirs[-64:], 1e-3, "sample")
    assert_close(our_logprobs(path, prompt.encode()), theirs[:-64], 1e-3, "ckpt-eval")


@check
def smollm2_continues_with_transformers_log_probabilities_and_64_greedy_tokens():
    compare_generation(SMOLLM2, "The tide comes in twice every 24 hours and 50 minutes, because")


@check
def smollm2_keeps_its_template_and_stop_token_through_a_checkpoint():
    path, harness = both_sides(SMOLLM2)
    run("ckpt-convert", "--to", "hf", path, "again")
    messages = [
        {"role": "user", "content": "Why 2 tides?"},
        {"role": "assistant", "content": "Ah."},
    ]
    ours = run(
        "tok", "-v", path, "--chat", "--ids", stdin=json.dumps({"messages": messages}).encode()
    )
    for tokenizer in [harness.tokenizer, AutoTokenizer.from_pretrained("again")]:
        theirs = tokenizer.apply_chat_template(messages)["input_ids"]
        assert_same(list(map(int, ours.split())), theirs, tokenizer.name_or_path)
        assert tokenizer.eos_token == "<|im_end|>"


@check
def smollm2_chats_as_transformers_does_with_its_template():
    path, harness = both_sides(SMOLLM2)
    tokenizer, messages = harness.tokenizer, []
    lines = ["What is the capital of France?", "And of Österreich?", "List both, with numbers."]
    options = [path, *FP32, "-t", 0, "-n", 24]
    ours = run("chat", *options, stdin="\n".join(lines).encode()).decode().splitlines()
    for line, our_reply in zip(lines, ours, strict=True):
        messages.append({"role": "user", "content": line})
        inputs = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        ids = harness.model.generate(**inputs, do_sample=False, max_new_tokens=24)[0]
        reply = tokenizer.decode(ids[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        assert reply and our_reply == reply.replace("\n", "\\n"), f"{our_reply!r}, not {reply!r}"
        messages.append({"role": "assistant", "content": reply})
    assert run("sample", *options, "--chat", "-p", lines[0]).decode() == messages[1]["content"]


@check
def gpt2s_transcript_has_the_ids_that_transformers_makes_of_its_template():
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Why\n2 tides?"},
        {"role": "assistant", "content": "The moon."},
        {"role": "user", "content": "Ah"},
        {"role": "assistant", "content": "1"},
    ]
    record = json.dumps({"messages": messages}).encode()
    options = ["--chat", "-v", hub_folder(GPT2)]
    shards = make_shards(record, options, ["--val", 0])
    path = run("train", "--layers", 1, "--width", 8, "--steps", 1, shards).decode().strip()
    run("ckpt-convert", "--to", "hf", path, "tuned")
    theirs = AutoTokenizer.from_pretrained("tuned").apply_chat_template(messages)["input_ids"]
    assert_same(list(map(int, run("tok", *options, "--ids", stdin=record).split())), theirs, "ids")


@check
def gpt2_continues_with_transformers_log_probabilities_and_64_greedy_tokens():
    prompt = "In 1854, a surveyor from Zürich climbed the ridge, and wrote that the glacier's end"
    compare_generation(GPT2, prompt)
