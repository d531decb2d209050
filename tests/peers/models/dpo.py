"""DPO against TRL's sigmoid loss, written out in PyTorch, with a second model as the reference."""

import copy
import json

import torch
from peer import check, run
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from models.common import FP32, assert_close, make_shards, read_log
from models.lora import adapted

PAIRS = [
    ("Who?", "A small model.", "Nobody"),
    ("And where is it?", "Here", "Who would know?"),
    ("2 + 2?", "It is 4, or so.", "It is 5."),
    ("A tie?", "Yes", "Yes"),
]
HELD_OUT = [("Who is it?", "A model.", "Nobody knows"), ("3 + 1?", "It is 4.", "5")]
BETA, STEPS, RATE, SGD_RATE = 0.05, 20, 0.001, 0.2


def write_shards(pairs, folder):
    records = [dict(zip(["prompt", "chosen", "rejected"], pair, strict=True)) for pair in pairs]
    make_shards(
        json.dumps(records).encode(), ["--preferences", "-v", "llama"], ["--val", 0], folder
    )


def reply_logprob(model, prompt, reply):
    start, end = 257, 258  # ChatML's markers, after the bytes
    asked = [start, *f"user\n{prompt}".encode(), end, *b"\n", start, *b"assistant\n"]
    ids = torch.tensor([*asked, *reply.encode(), end])
    logprobs = model(input_ids=ids[None, :-1]).logits[0].log_softmax(-1)
    return logprobs.gather(1, ids[1:, None])[len(asked) - 1 :].sum()


def ratios(model, pairs):
    return torch.stack(
        [reply_logprob(model, p, a) - reply_logprob(model, p, b) for p, a, b in pairs]
    )


def measure(model, reference, pairs):
    """The loss, the mean margin, and the accuracy among the pairs whose replies differ."""
    margins = BETA * (ratios(model, pairs) - ratios(reference, pairs).detach())
    accuracy = (margins > 0).sum() / sum(a != b for _, a, b in pairs)
    return torch.stack([-torch.nn.functional.logsigmoid(margins).mean(), margins.mean(), accuracy])


def tune(init, recipe):
    options = f"--batch {len(PAIRS)} --schedule constant --warmup 0 --dpo-beta {BETA} {recipe}"
    options += f" --threads 1 --force --val-data held --init {init} shards"
    run("train", *FP32, *options.split())


def our_gradients(init):
    """SGD without momentum keeps the latest gradient. At step 2 the margins are no longer 0."""
    tune(init, f"--steps 2 --optimizer sgd --momentum 0 --clip 0 --lr {SGD_RATE}")
    saved = load_file("run/last.safetensors")
    return {name.removeprefix("first_moment."): x for name, x in saved.items() if "moment" in name}


def second_gradients(model, reference):
    trained = {name: x for name, x in model.named_parameters() if x.requires_grad}
    optimizer = torch.optim.SGD(trained.values(), SGD_RATE)
    for _ in range(2):
        optimizer.zero_grad()
        loss, margin, _ = measure(model, reference, PAIRS)
        loss.backward()
        optimizer.step()
    assert margin > 0.1, "the margin is too small to show how pairs are weighed"
    return {name.replace(".default", ""): x.grad for name, x in trained.items()}


def curve_distance(init, model, reference):
    tune(init, f"--steps {STEPS} --lr {RATE}")
    trained = [x for x in model.parameters() if x.requires_grad]
    optimizer = torch.optim.AdamW(trained, RATE, (0.9, 0.99), weight_decay=0)
    theirs = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        row = measure(model, reference, PAIRS)
        row[0].backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        theirs.append(row.detach())
    assert theirs[-1][0] < theirs[0][0] - 0.2, "too little was learned to show anything"
    theirs = torch.stack([*theirs, measure(model, reference, HELD_OUT).detach()])
    log, columns = read_log("run"), ["loss", "margin", "accuracy"]
    ours = [[float(row[name]) for name in columns] for row in log[1:]]
    ours = torch.tensor([*ours, [float(log[-1]["val_" + name]) for name in columns]])
    ours[0, 2] = theirs[0, 2] = 0  # the first margins are 0, give or take rounding
    assert_close(ours, theirs, 1e-3, init)
    return (ours - theirs).abs().max()


@check
def dpos_gradients_and_curve_are_trls_with_lora_and_without():
    with_lora = adapted("llama").eval()
    write_shards(PAIRS, "shards")
    write_shards(HELD_OUT, "held")
    whole = AutoModelForCausalLM.from_pretrained("llama").eval()
    for init, reference in [("llama-lora", with_lora), ("llama", whole)]:
        ours, theirs = our_gradients(init), second_gradients(copy.deepcopy(reference), reference)
        if init == "llama":  # our names differ, so these two stand for the rest
            ours = {
                "model.embed_tokens.weight": ours["tokens.weight"],
                "lm_head.weight": ours["head.weight"],
            }
        else:
            assert ours.keys() == theirs.keys()
        error = max((x - theirs[name]).norm() / theirs[name].norm() for name, x in ours.items())
        assert error < 1e-4, f"{init}: a gradient is off by {error:.2g} of its length"
        distance = curve_distance(init, copy.deepcopy(reference), reference)
        print(f"# {init}: gradients within {error:.1e}, logs within {distance:.1e}")
