"""The transformer. Its settings and its parameters' names are those of lmpipe-checkpoint(5)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import randomness
import torch
from torch import Tensor, nn
from torch.nn import functional as F

NO_TARGET = -1


@dataclass(frozen=True)
class Config:
    arch: str
    vocabulary: int
    context: int
    layers: int
    width: int
    ffn: int
    heads: int
    kv_heads: int
    head_size: int
    norm: str = "layer"
    norm_epsilon: float = 1e-5
    activation: str = "gelu-tanh"
    positions: str = "learned"
    position_base: float = 10000.0
    norm_bias: bool = False
    qkv_bias: bool = False
    linear_bias: bool = False
    head_bias: bool = False
    tied: bool = False
    embedding_dropout: bool = False
    attention_dropout: bool = True
    scaled_embeddings: bool = False
    post_norm: bool = False
    encoder: bool = False


ARCHITECTURES: dict[str, dict[str, Any]] = {
    "gpt2": dict(
        norm_bias=True, qkv_bias=True, linear_bias=True, tied=True, embedding_dropout=True
    ),
    "quadtrix": dict(activation="relu", norm_bias=True, linear_bias=True, head_bias=True),
    "llama": dict(norm="rms", activation="swiglu", positions="rotary"),
}


def configure(arch: str, width: int, heads: int, **settings: Any) -> Config:
    """A model of that architecture. A setting that is absent or None takes its usual value."""
    usual: dict[str, Any] = {
        "ffn": 32 * math.ceil(width * 8 // 3 / 32) if arch == "llama" else 4 * width,
        "kv_heads": heads,
        "head_size": width // heads,
    }
    given = {key: value for key, value in settings.items() if value is not None}
    return Config(arch=arch, width=width, heads=heads, **usual | ARCHITECTURES[arch] | given)


def swiglu(x: Tensor) -> Tensor:
    gates, values = x.chunk(2, dim=-1)
    return F.silu(gates) * values


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": F.relu,
    "relu2": lambda x: F.relu(x).square(),
    "gelu-tanh": lambda x: F.gelu(x, approximate="tanh"),
    "gelu-erf": F.gelu,
    "swiglu": swiglu,
}


def position_angles(config: Config, count: int, channels: int, device: torch.device) -> Tensor:
    """[count, channels / 2]: p / base^(2i / channels), for position p and pair of channels i."""
    exponents = torch.arange(0, channels, 2, device=device) / channels
    return torch.arange(count, device=device)[:, None] * (1 / config.position_base**exponents)


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Turns channels i and i + D/2 of each head by angle i."""
    first, second = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


class Norm(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.ones(config.width))
        self.bias = nn.Parameter(torch.zeros(config.width)) if config.norm_bias else None

    def forward(self, x: Tensor) -> Tensor:
        shape, epsilon = [self.config.width], self.config.norm_epsilon
        if self.config.norm == "layer":
            return F.layer_norm(x, shape, self.weight, self.bias, epsilon)
        x = F.rms_norm(x, shape, self.weight, epsilon)
        return x if self.bias is None else x + self.bias


class Block(nn.Module):
    def __init__(self, config: Config, dropout: float) -> None:
        super().__init__()
        self.config = config
        self.dropout = nn.Dropout(dropout)
        width, bias = config.width, config.linear_bias
        qkv_width = (config.heads + 2 * config.kv_heads) * config.head_size
        mlp_width = 2 * config.ffn if config.activation == "swiglu" else config.ffn
        self.attention_norm = Norm(config)
        self.qkv = nn.Linear(width, qkv_width, config.qkv_bias)
        self.attention_out = nn.Linear(config.heads * config.head_size, width, bias)
        self.mlp_norm = Norm(config)
        self.mlp_in = nn.Linear(width, mlp_width, bias)
        self.mlp_out = nn.Linear(config.ffn, width, bias)

    def attend(self, x: Tensor) -> Tensor:
        """[batch, tokens, width] to [batch, tokens, heads * head_size]."""
        config = self.config
        heads = self.qkv(x).unflatten(-1, (-1, config.head_size)).transpose(1, 2)
        queries, keys, values = heads.split([config.heads, config.kv_heads, config.kv_heads], 1)
        if config.positions == "rotary":
            angles = position_angles(config, x.shape[1], config.head_size, x.device)
            queries, keys = rotate(queries, angles), rotate(keys, angles)
        mixed = F.scaled_dot_product_attention(
            queries,
            keys,
            values,
            dropout_p=self.dropout.p if self.training and config.attention_dropout else 0,
            is_causal=True,
            enable_gqa=config.kv_heads < config.heads,
        )
        return mixed.transpose(1, 2).flatten(2)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.attention_out(self.attend(self.attention_norm(x))))
        hidden = ACTIVATIONS[self.config.activation](self.mlp_in(self.mlp_norm(x)))
        output: Tensor = x + self.dropout(self.mlp_out(hidden))
        return output


def unit_deviation(config: Config, name: str, inputs: int) -> float:
    """Gives a layer's outputs a variance of 1, shared among those that add to the stream."""
    if name.startswith(("tokens", "positions")) and not config.tied:
        return 1
    return 1 / math.sqrt(inputs * (2 * config.layers if name.endswith("_out.weight") else 1))


class Transformer(nn.Module):
    def __init__(self, config: Config, dropout: float = 0) -> None:
        super().__init__()
        if config.encoder or config.post_norm or config.scaled_embeddings:
            raise ValueError("the reference is a decoder alone, with its norms first")
        self.config = config
        self.dropout = nn.Dropout(dropout if config.embedding_dropout else 0)
        self.tokens = nn.Embedding(config.vocabulary, config.width)
        if config.positions == "learned":
            self.positions = nn.Embedding(config.context, config.width)
        self.blocks = nn.Sequential(*(Block(config, dropout) for _ in range(config.layers)))
        self.norm = Norm(config)
        self.head = nn.Linear(config.width, config.vocabulary, config.head_bias)
        if config.tied:
            self.head.weight = self.tokens.weight

    def initialize(self, seed: int, scheme: str = "classic") -> None:
        """Draws the starting weights that train(1) draws for this seed."""
        config = self.config
        key = randomness.bits(seed, randomness.WEIGHTS)
        for number, (name, parameter) in enumerate(self.named_parameters()):
            if parameter.dim() == 1:
                nn.init.constant_(parameter, 1 if name.endswith(".weight") else 0)
                continue
            deviation = 0.02
            if name.endswith("_out.weight") and config.arch != "quadtrix":
                deviation /= math.sqrt(2 * config.layers)  # each block adds twice to the stream
            if scheme != "classic":
                deviation = unit_deviation(config, name, parameter.shape[1])
            if scheme == "zero" and (name.endswith("_out.weight") or name == "head.weight"):
                deviation = 0
            values = randomness.normals(randomness.bits(key, number), parameter.numel())
            parameter.detach().copy_(deviation * torch.from_numpy(values).view_as(parameter))

    def embed(self, ids: Tensor) -> Tensor:
        config, count = self.config, ids.shape[1]
        x: Tensor = self.tokens(ids)
        if config.positions == "learned":
            return x + self.positions.weight[:count]
        if config.positions == "sinusoidal":
            angles = position_angles(config, count, config.width, ids.device)
            return x + torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, : config.width]
        return x

    def forward(self, ids: Tensor) -> Tensor:
        """[batch, tokens] ids to [batch, tokens, vocabulary] logits."""
        logits: Tensor = self.head(self.norm(self.blocks(self.dropout(self.embed(ids)))))
        return logits


def total_loss(logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
    """The sum, in nats, over the places that have a target."""
    return F.cross_entropy(
        logits.flatten(0, 1),
        targets.flatten(),
        ignore_index=NO_TARGET,
        reduction="sum",
        label_smoothing=smoothing,
    )
