"""GPT-2 and SmolLM2 from the hub against transformers, and a little of each benchmark."""

import functools
import json
from pathlib import Path

import torch
from harness import Harness
from peer import assert_same, check, contents, data, hub_folder, run
from transformers import AutoTokenizer

from models import ROOT
from models.common import FP32, KEPT, assert_close, logprobs_in, our_logprobs

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


@functools.lru_cache(maxsize=1)
def both_sides(repository):
    """Our checkpoint, and transformers' model. One is kept at a time, for their size."""
    folder, path = hub_folder(repository, *FILES), Path(KEPT.name, "published.safetensors")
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


def our_figures(text, *options):
    path, _ = both_sides(GPT2)
    return json.loads(run("ckpt-eval", path, *FP32, "--json", *options, stdin=text))


def assert_figures(ours, theirs):
    for name, value in theirs.items():
        assert abs(ours[name] - value) <= 1e-4 * value, f"{name}: {ours[name]}, not {value}"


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
def gpt2_continues_with_transformers_log_probabilities_and_64_greedy_tokens():
    prompt = "In 1854, a surveyor from Zürich climbed the ridge, and wrote that the glacier's end"
    compare_generation(GPT2, prompt)


@check
def gpt2_scores_the_start_of_lambada_as_the_harness_would():
    text = contents(data("eval/lambada_test.jsonl.gz"))
    theirs = both_sides(GPT2)[1].lambada(list(map(json.loads, text.splitlines()[:12])))
    assert 0 < theirs["accuracy"] < 1
    assert_figures(our_figures(text, "--task", "lambada", "--limit", 12), theirs)


@check
def gpt2_picks_the_endings_of_hellaswag_that_the_harness_would():
    """With the harness's picks for labels, each pick has to agree, and not just their totals."""
    lines = run(ROOT / "tests/bench/hellaswag-jsonl", data("eval/hellaswag_val_full.txt.gz"))
    records = list(map(json.loads, lines.splitlines()))
    assert len(records) == 10042
    records = records[:2500:250] + records[-1:]
    picks = both_sides(GPT2)[1].picks(records)
    agreeing = sum(plain == normed for plain, normed in picks) / len(picks)
    assert agreeing < 1
    labelled = [r | {"label": normed} for r, (_, normed) in zip(records, picks, strict=True)]
    ours = our_figures(json.dumps(labelled).encode(), "--task", "choice")
    assert_figures(ours, {"accuracy": agreeing, "accuracy_norm": 1})


@check
def gpt2_has_transformers_perplexity_on_overlapping_windows_of_wikitext():
    text, harness = contents(data("wikitext-2-raw/wiki.test.raw.gz")), both_sides(GPT2)[1]
    theirs = harness.perplexity(harness.encode(text.decode()[:3000])[:351], 256, 192)
    assert_figures(our_figures(text, "--context", 256, "--stride", 192, "--limit", 350), theirs)
