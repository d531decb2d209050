#!/usr/bin/env -S ${PEER_PYTHON}
"""A transformer written with the public library, trained beside the same one in PyTorch."""

import ctypes
import os
from ctypes import byref, c_char_p, c_double, c_float, c_int, c_size_t, c_void_p

import torch
import torch.nn.functional as F
from peer import check, main

LIBRARY = ctypes.CDLL(os.environ["BUILD"] + "/lib/libtensor.so")
LIBRARY.tn_error_message.restype = c_char_p
BATCH, LENGTH, SOURCE, WIDTH, HEADS, TOKENS = 3, 70, 150, 64, 4, 101
KEY_COUNTS = [150, 1, 67]
SHAPES = {
    "table": (TOKENS, WIDTH),
    "source": (BATCH, SOURCE, WIDTH),
    "gain": (WIDTH,),
    "bias": (WIDTH,),
    "qkv": (2 * WIDTH, WIDTH),  # four heads of queries, two of keys, two of values
    "up": (WIDTH, 3 * WIDTH),
    "down": (WIDTH, 3 * WIDTH),
}


class Attention(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("heads", c_size_t),
        ("key_counts", c_void_p),
        ("causal", c_int),
        ("dropout", c_float),
    ]


class Optimizer(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("kind", c_int)] + [
        (name, c_double) for name in ("beta1", "beta2", "epsilon", "momentum", "decay", "clip")
    ]


def succeed(name, *arguments):
    assert getattr(LIBRARY, "tn_" + name)(*arguments) == 0, LIBRARY.tn_error_message()


def address(tensor):
    return c_void_p(tensor.data_ptr())


def shape_of(tensor):
    return c_size_t(tensor.dim()), (c_size_t * tensor.dim())(*tensor.shape)


class Graph:
    """graph.add(a, b) calls tn_add."""

    def __init__(self):
        self.handle = c_void_p()
        succeed("graph_create", None, byref(self.handle))

    def __getattr__(self, name):
        function = getattr(LIBRARY, "tn_" + name)
        function.restype = c_void_p
        return lambda *arguments: c_void_p(function(self.handle, *arguments))

    def read(self, tensor, like, how="tensor_read"):
        values = torch.empty(like.shape)
        succeed(how, self.handle, tensor, address(values), c_size_t(values.numel()))
        return values


def our_loss(g, w, ids, targets):
    epsilon, size = c_float(1e-5), ctypes.sizeof(Attention)
    x = g.nn_embedding(w["table"], *shape_of(ids), address(ids))
    qkv = g.nn_linear(g.nn_layer_norm(x, w["gain"], w["bias"], epsilon), w["qkv"], None)
    q, k, v = (
        g.slice(qkv, -1, c_size_t(start * WIDTH // 2), c_size_t(length * WIDTH // 2))
        for start, length in ((0, 2), (2, 1), (3, 1))
    )
    q = g.nn_rotary(q, c_size_t(HEADS), c_size_t(0), c_float(10000))
    k = g.nn_rotary(k, c_size_t(HEADS // 2), c_size_t(0), c_float(10000))
    x = g.add(x, g.nn_attention(q, k, v, byref(Attention(size, HEADS, None, 1))))
    counts = (c_size_t * BATCH)(*KEY_COUNTS)
    padded = Attention(size, HEADS, ctypes.addressof(counts))
    x = g.add(x, g.nn_attention(x, w["source"], w["source"], byref(padded)))
    hidden = g.gelu(g.matmul(g.nn_rms_norm(x, w["gain"], epsilon), w["up"]))
    x = g.add(x, g.nn_linear(hidden, w["down"], w["bias"]))
    logits = g.matmul(x, g.transpose(w["table"], 0, 1))
    return g.nn_cross_entropy(logits, address(targets), c_size_t(targets.numel()), c_float(0.1))


def split_heads(x):
    return x.unflatten(-1, (-1, WIDTH // HEADS)).transpose(1, 2)


def rotate(x):
    half = x.shape[-1] // 2
    angles = torch.outer(torch.arange(LENGTH), 10000 ** (-torch.arange(half).double() / half))
    turned = torch.complex(x[..., :half], x[..., half:]) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], -1)


def attend(*arguments, **options):
    return F.scaled_dot_product_attention(*arguments, **options).transpose(1, 2).flatten(2)


def their_loss(w, ids, targets):
    x = F.embedding(ids, w["table"])
    qkv = F.linear(F.layer_norm(x, (WIDTH,), w["gain"], w["bias"]), w["qkv"])
    q, k, v = map(split_heads, qkv.split([WIDTH, WIDTH // 2, WIDTH // 2], -1))
    x = x + attend(rotate(q), rotate(k), v, is_causal=True, enable_gqa=True)
    source = split_heads(w["source"])
    seen = torch.arange(SOURCE) < torch.tensor(KEY_COUNTS).view(-1, 1, 1, 1)
    x = x + attend(split_heads(x), source, source, seen)
    hidden = F.gelu(F.rms_norm(x, (WIDTH,), w["gain"], 1e-5) @ w["up"])
    logits = (x + F.linear(hidden, w["down"], w["bias"])) @ w["table"].T
    return F.cross_entropy(
        logits.flatten(0, 1), targets.flatten().long(), ignore_index=-1, label_smoothing=0.1
    )


def assert_close(ours, theirs, label):
    error = float((ours - theirs.detach()).abs().max() / theirs.detach().abs().max())
    assert error < 2e-5, f"{label}: off by {error:.1e} of the largest"


def train_both(kind, optimizer_class, **settings):
    torch.manual_seed(kind)
    g = Graph()
    start = {name: 0.2 * torch.randn(shape) + (name == "gain") for name, shape in SHAPES.items()}
    ours = {name: g.variable(*shape_of(value), address(value)) for name, value in start.items()}
    theirs = {name: value.double().requires_grad_() for name, value in start.items()}
    optimizer = optimizer_class(theirs.values(), lr=0.01, weight_decay=0.1, **settings)
    options = Optimizer(ctypes.sizeof(Optimizer), kind, 0.9, 0.999, 1e-4, 0.8, 0.1, 0.5)
    optim, listed = c_void_p(), (c_void_p * len(ours))(*ours.values())
    succeed("optim_create", g.handle, listed, c_size_t(len(ours)), byref(options), byref(optim))
    for step in range(5):
        ids = torch.randint(TOKENS, (BATCH, LENGTH), dtype=torch.int32)
        targets = torch.randint(-20, TOKENS, (BATCH, LENGTH), dtype=torch.int32).clamp(min=-1)
        loss, expected = our_loss(g, ours, ids, targets), their_loss(theirs, ids, targets)
        succeed("backward", g.handle, loss)
        expected.backward()
        assert_close(g.read(loss, expected), expected, f"step {step}, loss")
        for name, value in theirs.items():
            gradient = g.read(ours[name], value, "tensor_read_gradient")
            assert_close(gradient, value.grad, f"step {step}, gradient of {name}")
        succeed("optim_step", optim, c_double(0.01))
        g.graph_clear()
        torch.nn.utils.clip_grad_norm_(theirs.values(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    for name, value in theirs.items():
        assert_close(g.read(ours[name], value), value, name)


@check
def losses_gradients_and_weights_are_pytorchs_with_adamw():
    train_both(0, torch.optim.AdamW, eps=1e-4)


@check
def likewise_with_adam():
    train_both(1, torch.optim.Adam, eps=1e-4)


@check
def likewise_with_sgd():
    train_both(2, torch.optim.SGD, momentum=0.8)


main()
