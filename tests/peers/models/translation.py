"""The encoder-decoder against nn.TransformerEncoderLayer and nn.TransformerDecoderLayer."""

from pathlib import Path

import checkpoint
import torch
from peer import check, contents, data, run
from shards import Shards

from models.common import (
    BUILD,
    FP32,
    assert_close,
    assert_refused,
    make_shards,
    read_log,
    scramble,
    shakespeare,
)
from models.encoder_decoder import PAD, SMOOTHING, Translator, padded, record_case

SHAPE = dict(layers=2, width=48, heads=4, ffn=80, context=160)
END_OF_TEXT = 256


def start_from_sentences():
    """Returns a model saved as `start`, and the pairs in `shards` as it should be shown them."""
    sides = [contents(data(f"multi30k/val.{side}")).splitlines()[:5] for side in ("en", "de")]
    sides[0][1], sides[1][3] = b"", b""
    for name, lines in zip(("en", "de"), sides, strict=True):
        Path(name).write_bytes(b"".join(line + b"\n" for line in lines))
    make_shards(b"", ["--pairs", "en", "de"], ["--val", 0])
    text = Shards(make_shards(b"for its tokenizer", folder="text"))
    model = scramble(Translator(vocabulary=text.vocabulary, tied=True, **SHAPE))
    model.save(Path("start"), text.tokenizer)
    sources = padded([*line, END_OF_TEXT] for line in sides[0])
    return model, sources, padded([END_OF_TEXT, *line, END_OF_TEXT] for line in sides[1])


@check
def encdec_has_the_logits_and_gradients_of_pytorchs_layers():
    shards = Shards(make_shards(shakespeare(1000)))
    lengths = [(150, 3), (1, 70), (13, 1), (20, 21)]
    for settings in [{}, dict(tied=True, width=45, heads=3), dict(post_norm=False)]:
        run(BUILD / "tests/compare", *record_case("case", shards, lengths, **SHAPE | settings))
    assert_refused("a decoder alone", checkpoint.load, Path("case.safetensors"))


@check
def encdec_scores_each_token_of_a_translation_and_its_end():
    model, sources, ids = start_from_sentences()
    logprobs = model(sources, ids[:, :-1]).detach().log_softmax(-1)
    is_target = ids[:, 1:] != PAD
    theirs = logprobs[is_target].gather(1, ids[:, 1:][is_target][:, None])[:, 0]
    rows = run("ckpt-eval", "start", "shards", "--per-token", *FP32).splitlines()
    assert_close(torch.tensor([float(row.split(b"\t")[2]) for row in rows]), theirs, 1e-4, "eval")


@check
def encdec_has_pytorchs_losses_over_twenty_steps_of_adam():
    """Each batch holds all the pairs, so their order does not matter."""
    model, sources, ids = start_from_sentences()
    recipe = (
        "--init start --steps 20 --batch-tokens 800 --accumulate 2 --optimizer adam --lr 0.002 "
        f"--schedule inverse-sqrt --warmup 4 --beta2 0.98 --label-smoothing {SMOOTHING} --dropout 0"
    )
    run("train", *FP32, *recipe.split(), "shards")
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98))
    losses = []
    for step in range(1, 21):
        optimizer.param_groups[0]["lr"] = 0.002 * min(step / 4, (4 / step) ** 0.5)
        optimizer.zero_grad()
        losses.append(model.mean_loss(sources, ids, SMOOTHING))
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    ours = torch.tensor([float(row["loss"]) for row in read_log("run")])
    assert_close(ours, torch.stack(losses).detach(), 1e-3, "loss")
