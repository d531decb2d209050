"""Writes down what the PyTorch reference and transformers compute, in tests/recorded."""

import contextlib
import tempfile
from pathlib import Path

import checkpoint
import torch
import train
from model import ARCHITECTURES, Transformer, configure, total_loss
from peer import run
from safetensors.torch import save_file
from shards import Shards

from models import ROOT, encoder_decoder, families, quantized
from models.common import make_shards, read_log, scramble

RECORDED = ROOT / "tests/recorded"
SHAPE = dict(layers=2, width=8, heads=2, ffn=12, context=8)


def record_case(stem, shards, sequences, **settings):
    """Writes a model with random weights, and the answers that tests/recorded/compare.c reads."""
    model = scramble(Transformer(configure(vocabulary=shards.vocabulary, **settings)))
    ids = torch.randint(shards.vocabulary, (sequences, model.config.context + 1))
    logits = model(ids[:, :-1])
    (total_loss(logits, ids[:, 1:]) / ids[:, 1:].numel()).backward()
    answers = {f"gradient.{name}": parameter.grad for name, parameter in model.named_parameters()}
    answers |= {"ids": ids.int(), "logits": logits.detach().flatten(0, 1)}
    paths = Path(f"{stem}.safetensors"), Path(f"{stem}-answers.safetensors")
    checkpoint.save(paths[0], model, shards.tokenizer, {})
    save_file(answers, paths[1])
    return paths


def record_all():
    text = (RECORDED / "text").read_bytes()
    Path("characters.json").write_bytes(run("tok", "--train", "chars", stdin=text))
    folder = make_shards(text, ["-v", "characters.json"], ["--val", 0])
    for arch in ARCHITECTURES:
        shape = SHAPE | ({"kv_heads": 1} if arch == "llama" else {})
        start, _ = record_case(RECORDED / arch, Shards(folder), 2, arch=arch, **shape)
        arguments = ["-c", RECORDED / "config", "--init", start, "-o", arch, folder]
        train.run(train.parse([str(word) for word in arguments]))
        losses = "".join(row["loss"] + "\n" for row in read_log(arch))
        (RECORDED / f"{arch}-losses").write_text(losses)
    encoder_decoder.record_case(
        RECORDED / "encdec", Shards(folder), [(7, 2), (1, 8), (4, 3)], **SHAPE
    )
    families.record_cases(RECORDED / "families", Shards(folder).vocabulary)
    quantized.record_case(RECORDED)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record_all()
