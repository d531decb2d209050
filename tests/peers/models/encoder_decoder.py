"""The encoder-decoder on PyTorch's own layers, with padding and masks, under our names."""

from pathlib import Path

import checkpoint
import torch
from model import NO_TARGET, Config, position_angles, total_loss
from safetensors.torch import save_file
from torch import nn

from models.common import scramble

PAD = NO_TARGET
SMOOTHING = 0.1
DESIGN = dict(
    arch="encdec",
    activation="relu",
    positions="sinusoidal",
    norm_bias=True,
    qkv_bias=True,
    linear_bias=True,
    embedding_dropout=True,
    attention_dropout=False,
    scaled_embeddings=True,
    post_norm=True,
    encoder=True,
)
ENCODER_NAMES = {
    "self_attn.in_proj_": "qkv.",
    "self_attn.out_proj": "attention_out",
    "norm1": "attention_norm",
    "linear1": "mlp_in",
    "linear2": "mlp_out",
    "norm2": "mlp_norm",
}
DECODER_NAMES = ENCODER_NAMES | {
    "multihead_attn.in_proj_": "cross_in.",
    "multihead_attn.out_proj": "cross_out",
    "norm2": "cross_norm",
    "norm3": "mlp_norm",
}


class Translator(nn.Module):
    def __init__(self, width, heads, **settings):
        super().__init__()
        torch.manual_seed(0)
        sizes = dict(width=width, heads=heads, kv_heads=heads, head_size=width // heads)
        self.config = config = Config(**DESIGN | sizes | settings)

        def stack(layer):
            options = dict(dropout=0, batch_first=True, norm_first=not config.post_norm)
            layers = (layer(width, heads, config.ffn, **options) for _ in range(config.layers))
            return nn.ModuleList(layers)

        def final_norm():
            return nn.Identity() if config.post_norm else nn.LayerNorm(width)

        self.tokens = nn.Embedding(config.vocabulary, width)
        self.encoder = nn.Module()
        self.encoder.tokens = self.tokens if config.tied else nn.Embedding(config.vocabulary, width)
        self.encoder.blocks = stack(nn.TransformerEncoderLayer)
        self.encoder.norm = final_norm()
        self.blocks = stack(nn.TransformerDecoderLayer)
        self.norm = final_norm()
        self.head = nn.Linear(width, config.vocabulary, bias=False)
        if config.tied:
            self.head.weight = self.tokens.weight

    def embed(self, table, ids):
        width = self.config.width
        angles = position_angles(self.config, ids.shape[1], width, ids.device)
        sinusoids = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]
        return table(ids.clamp(min=0)) * width**0.5 + sinusoids

    def forward(self, sources, inputs):
        memory = self.embed(self.encoder.tokens, sources)
        for layer in self.encoder.blocks:
            memory = layer(memory, src_key_padding_mask=sources == PAD)
        memory = self.encoder.norm(memory)
        x = self.embed(self.tokens, inputs)
        future = nn.Transformer.generate_square_subsequent_mask(inputs.shape[1])
        for layer in self.blocks:
            x = layer(x, memory, tgt_mask=future, memory_key_padding_mask=sources == PAD)
        return self.head(self.norm(x))

    def mean_loss(self, sources, ids, smoothing):
        logits = self(sources, ids[:, :-1])
        return total_loss(logits, ids[:, 1:], smoothing) / (ids[:, 1:] != PAD).sum()

    def under_our_names(self, value_of):
        """PyTorch has one matrix for cross-attention's queries, keys and values; we have two."""
        for name, parameter in self.named_parameters():
            names = ENCODER_NAMES if name.startswith("encoder.") else DECODER_NAMES
            for theirs, ours in names.items():
                name = name.replace(theirs, ours)
            value, width = value_of(parameter), self.config.width
            if "cross_in" in name:
                yield name.replace("cross_in", "cross_query"), value[:width].clone()
                yield name.replace("cross_in", "cross_kv"), value[width:].clone()
            else:
                yield name, value

    def save(self, path, tokenizer):
        weights = dict(self.under_our_names(torch.Tensor.detach))
        checkpoint.save_weights(path, self.config, weights, tokenizer, {})


def padded(rows):
    return nn.utils.rnn.pad_sequence(list(map(torch.as_tensor, rows)), True, PAD)


def record_case(stem, shards, lengths, **settings):
    """Writes a random model, and its answers to pairs of those (source, target) lengths."""
    model = scramble(Translator(vocabulary=shards.vocabulary, **settings))
    sources = padded(torch.randint(shards.vocabulary, (length,)) for length, _ in lengths)
    ids = padded(torch.randint(shards.vocabulary, (length + 1,)) for _, length in lengths)
    model.mean_loss(sources, ids, SMOOTHING).backward()
    answers = {f"gradient.{name}": value for name, value in model.under_our_names(lambda p: p.grad)}
    logits = model(sources, ids[:, :-1]).detach()[ids[:, 1:] != PAD]
    answers |= {"ids": ids.int(), "sources": sources.int(), "logits": logits}
    paths = Path(f"{stem}.safetensors"), Path(f"{stem}-answers.safetensors")
    model.save(paths[0], shards.tokenizer)
    save_file(answers, paths[1], {"smoothing": str(SMOOTHING)})
    return paths
