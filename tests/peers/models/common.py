"""What the checks of models share."""

import csv
import functools
import os
import tempfile
from pathlib import Path

import torch
from peer import contents, data, run

BUILD = Path(os.environ["BUILD"])
FP32 = ["--device", "cpu", "--precision", "fp32"]
KEPT = tempfile.TemporaryDirectory()  # for what several checks use

# The suites share the cores, and these models are too small to gain from more.
torch.set_num_threads(1)


@functools.cache
def shakespeare(size):
    return contents(data("tinyshakespeare/input.txt.gz"))[:size]


def make_shards(text, tok=(), shard=(), folder="shards"):
    run("shard", "-o", folder, *shard, stdin=run("tok", *tok, stdin=text))
    return Path(folder)


def read_log(folder):
    with open(Path(folder, "log.tsv")) as file:
        return list(csv.DictReader(file, delimiter="\t"))


def scramble(module):
    """Gives every parameter values large enough that any mistake in its use shows."""
    torch.manual_seed(1)
    for parameter in module.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.3 * torch.randn_like(parameter)
        else:
            parameter.data.normal_(0, 1.5 * parameter.shape[1] ** -0.5)
    return module.eval()


def ids_of(vocabulary, text):
    return [int(word) for word in run("tok", "-v", vocabulary, "--ids", stdin=text).split()]


def our_logprobs(checkpoint, text):
    """Of each token of the text but the first."""
    rows = run("ckpt-eval", checkpoint, "--per-token", *FP32, stdin=text).splitlines()
    return torch.tensor([float(row.split(b"\t")[2]) for row in rows])


def logprobs_in(logits, ids):
    """The same, from the logits that follow each of the ids."""
    following = torch.tensor(ids[1:])
    return logits.detach().log_softmax(-1)[torch.arange(len(following)), following]


def assert_close(ours, theirs, tolerance, label):
    assert ours.shape == theirs.shape and len(ours), f"{label}: {ours.shape}, not {theirs.shape}"
    error = (ours - theirs).abs().max().item()
    assert error <= tolerance, f"{label}: off by {error:.3g}"


def assert_scores_as(checkpoint, text, forward, label, tolerance=1e-4):
    """`forward` takes [1, tokens] ids to [1, tokens, vocabulary] logits."""
    ids = ids_of(checkpoint, text)
    theirs = logprobs_in(forward(torch.tensor([ids[:-1]]))[0], ids)
    assert_close(our_logprobs(checkpoint, text), theirs, tolerance, label)


def assert_refused(cause, function, *arguments):
    try:
        function(*arguments)
    except ValueError as error:
        assert cause in str(error), error
    else:
        raise AssertionError(f"not refused, though: {cause}")
