"""nanoGPT's and Quadtrix's pickles through export.py and ckpt-convert.

Each is held to the arithmetic of its own project, written out here over its own tensors' names.
"""

import contextlib
import functools
import io
import pickle
from pathlib import Path

import export
import torch
from peer import check, contents, data, run
from torch.nn import functional as F

from models.common import assert_refused, assert_scores_as, ids_of

LAYERS, HEADS, WIDTH, CONTEXT = 2, 4, 24, 64
SIZE = WIDTH // HEADS
TEXT = 'Où est "la plume"?\r\nElle est\tlà, sous C:\\le 日本 🙂.\r\n'
READ_TEXT = TEXT.replace("\r\n", "\n")  # as both projects read it
CHARACTERS = sorted(set(READ_TEXT))


def random_layers(shapes, bias):
    state = {}
    for name, shape in shapes.items():
        state[f"{name}.weight"] = torch.randn(shape) * (0.3 if len(shape) == 2 else 1)
        if bias:
            state[f"{name}.bias"] = 0.3 * torch.randn(shape[0])
    return state


def linear(state, name, x):
    return F.linear(x, state[f"{name}.weight"], state.get(f"{name}.bias"))


def norm(state, name, x):
    return F.layer_norm(x, [WIDTH], state[f"{name}.weight"], state.get(f"{name}.bias"), 1e-5)


def one_head(queries, keys, values):
    scores = queries @ keys.mT * SIZE**-0.5
    return scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -torch.inf).softmax(-1) @ values


def nanogpt_state(vocabulary, bias):
    torch.manual_seed(1)
    tables = {"wte": [vocabulary, WIDTH], "wpe": [CONTEXT, WIDTH]}
    state = random_layers(tables, False) | random_layers({"ln_f": [WIDTH]}, bias)
    for i in range(LAYERS):
        block = {"ln_1": [WIDTH], "attn.c_attn": [3 * WIDTH, WIDTH], "attn.c_proj": [WIDTH, WIDTH]}
        block |= {"ln_2": [WIDTH], "mlp.c_fc": [4 * WIDTH, WIDTH], "mlp.c_proj": [WIDTH, 4 * WIDTH]}
        state |= random_layers({f"h.{i}.{name}": shape for name, shape in block.items()}, bias)
        state[f"h.{i}.attn.bias"] = torch.ones(1, 1, CONTEXT, CONTEXT).tril()
    head = {"lm_head.weight": state["wte.weight"]}
    return {f"transformer.{name}": x for name, x in state.items()} | head


def nanogpt(state, ids):
    x = state["transformer.wte.weight"][ids] + state["transformer.wpe.weight"][: ids.shape[1]]
    for block in (f"transformer.h.{i}" for i in range(LAYERS)):
        parts = linear(state, f"{block}.attn.c_attn", norm(state, f"{block}.ln_1", x))
        heads = [one_head(*parts.split(SIZE, -1)[head::HEADS]) for head in range(HEADS)]
        x = x + linear(state, f"{block}.attn.c_proj", torch.cat(heads, -1))
        hidden = linear(state, f"{block}.mlp.c_fc", norm(state, f"{block}.ln_2", x))
        x = x + linear(state, f"{block}.mlp.c_proj", F.gelu(hidden))
    return linear(state, "lm_head", norm(state, "transformer.ln_f", x))


def quadtrix_state(vocabulary):
    torch.manual_seed(1)
    plain = {"token_embedding_table": [vocabulary, WIDTH]}
    plain["position_embedding_table"] = [CONTEXT, WIDTH]
    biased, masks = {"ln_f": [WIDTH], "lm_head": [vocabulary, WIDTH]}, {}
    for i in range(LAYERS):
        for head in (f"blocks.{i}.sa.heads.{number}" for number in range(HEADS)):
            plain |= {f"{head}.{kind}": [SIZE, WIDTH] for kind in ["key", "query", "value"]}
            masks[f"{head}.tril"] = torch.ones(CONTEXT, CONTEXT).tril()
        block = {"sa.proj": [WIDTH, WIDTH], "ln1": [WIDTH], "ln2": [WIDTH]}
        block |= {"ffwd.net.0": [4 * WIDTH, WIDTH], "ffwd.net.2": [WIDTH, 4 * WIDTH]}
        biased |= {f"blocks.{i}.{name}": shape for name, shape in block.items()}
    return random_layers(plain, False) | random_layers(biased, True) | masks


def quadtrix(state, ids):
    x = state["token_embedding_table.weight"][ids]
    x = x + state["position_embedding_table.weight"][: ids.shape[1]]
    for block in (f"blocks.{i}" for i in range(LAYERS)):
        normed = norm(state, f"{block}.ln1", x)
        heads = [
            one_head(*(linear(state, f"{head}.{k}", normed) for k in ["query", "key", "value"]))
            for head in (f"{block}.sa.heads.{number}" for number in range(HEADS))
        ]
        x = x + linear(state, f"{block}.sa.proj", torch.cat(heads, -1))
        hidden = linear(state, f"{block}.ffwd.net.0", norm(state, f"{block}.ln2", x))
        x = x + linear(state, f"{block}.ffwd.net.2", hidden.relu())
    return linear(state, "lm_head", norm(state, "ln_f", x))


def nanogpt_checkpoint(state, prefix=""):
    return {
        "model": {prefix + name: x for name, x in state.items()},
        "model_args": {"n_layer": LAYERS, "n_head": HEADS, "n_embd": WIDTH, "dropout": 0.0},
        "iter_num": 2000,
        "best_val_loss": torch.tensor(1.9),
    }


def run_export(saved, *options):
    torch.save(saved, "model.pt")
    with contextlib.redirect_stdout(io.StringIO()):
        export.main(["model.pt", "export.safetensors", *options])


def assert_converts_to(forward, state, *options):
    Path("model.safetensors").unlink(missing_ok=True)
    run("ckpt-convert", *options, "export.safetensors", "model.safetensors")
    text = READ_TEXT.encode()
    assert_scores_as("model.safetensors", text, functools.partial(forward, state), forward.__name__)
    if not options:
        assert ids_of("model.safetensors", text) == list(map(CHARACTERS.index, READ_TEXT))


def gpt2_vocabulary():
    for name in ["encoder.json", "vocab.bpe"]:
        Path(name).write_bytes(contents(data(f"gpt2/{name}.gz")))
    return "-v", "."


@check
def a_compiled_nanogpt_of_characters_computes_the_same():
    state = nanogpt_state(len(CHARACTERS), bias=False)
    meta = {"vocab_size": len(CHARACTERS), "itos": dict(enumerate(CHARACTERS))}
    Path("meta.pkl").write_bytes(pickle.dumps(meta))
    run_export(nanogpt_checkpoint(state, "_orig_mod."), "--meta", "meta.pkl")
    assert_converts_to(nanogpt, state)


@check
def a_nanogpt_with_biases_and_a_padded_vocabulary_computes_the_same():
    state = nanogpt_state(50304, bias=True)
    run_export(state, "--heads", str(HEADS))
    assert_converts_to(nanogpt, state, *gpt2_vocabulary())


@check
def a_quadtrix_of_characters_or_of_tokens_computes_the_same():
    state = quadtrix_state(len(CHARACTERS))
    Path("input.txt").write_bytes(TEXT.encode())
    run_export(state, "--text", "input.txt")
    assert_converts_to(quadtrix, state)
    state = quadtrix_state(50257)
    run_export(state)
    assert_converts_to(quadtrix, state, *gpt2_vocabulary())


class LeavesAMark:
    def __reduce__(self):
        return open, ("mark", "w")


@check
def exporting_runs_no_code_and_refuses_what_it_would_get_wrong():
    state = nanogpt_state(len(CHARACTERS), bias=True)
    saved = nanogpt_checkpoint(state)
    Path("meta.pkl").write_bytes(pickle.dumps({"itos": LeavesAMark()}))
    Path("input.txt").write_text("abc")
    assert_refused("plain data", run_export, saved | {"config": LeavesAMark()})
    assert_refused("meta.pkl: not nanoGPT's", run_export, saved, "--meta", "meta.pkl")
    assert_refused("has 3 characters", run_export, saved, "--text", "input.txt")
    assert_refused("give --heads", run_export, state)
    assert_refused("neither", run_export, {"weight": torch.ones(1)})
    gated = nanogpt_checkpoint(state | {"transformer.h.1.gate": torch.ones(WIDTH)})
    assert_refused("blocks.1.gate", run_export, gated)
    assert not Path("mark").exists() and not Path("export.safetensors").exists()
