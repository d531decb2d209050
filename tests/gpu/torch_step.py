"""Time PyTorch's training step on a GPU, as the peer of `train --device cuda`.

It is set up as someone after speed would: torch.compile with CUDA graphs, bf16 autocast, SDPA,
fused AdamW, a vocabulary padded to a multiple of 64, batches already on the device, and a host that
runs ahead of the GPU. A step is forward, backward, clipping and the update.
"""

import argparse
import statistics
import time
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WARMUP_STEPS = 5
STEPS_A_TIMING = 5


@dataclass(frozen=True)
class Settings:
    arch: str
    layers: int
    heads: int
    width: int
    context: int
    batch: int
    vocabulary: int
    steps: int
    device: str
    # What is fastest on a GPU; a CPU is faster with 1 and "none".
    vocabulary_multiple: int = 64
    gelu_approximation: str = "tanh"


def make_block(settings: Settings) -> nn.ModuleDict:
    width = settings.width
    is_gpt2 = settings.arch == "gpt2"
    feed_forward = nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, 4 * width),
        nn.GELU(approximate=settings.gelu_approximation) if is_gpt2 else nn.ReLU(),
        nn.Linear(4 * width, width),
    )
    qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=is_gpt2))
    return nn.ModuleDict({"qkv": qkv, "out": nn.Linear(width, width), "feed_forward": feed_forward})


class Model(nn.Module):  # type: ignore[misc, unused-ignore]
    """gpt2 ties its head to the embedding; quadtrix's head is its own, with a bias."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        vocabulary = settings.vocabulary + -settings.vocabulary % settings.vocabulary_multiple
        self.heads = settings.heads
        self.tokens = nn.Embedding(vocabulary, settings.width)
        self.positions = nn.Embedding(settings.context, settings.width)
        self.blocks = nn.ModuleList(make_block(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)
        self.head = nn.Linear(settings.width, vocabulary, bias=settings.arch != "gpt2")
        if settings.arch == "gpt2":
            self.head.weight = self.tokens.weight
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def attend(self, qkv: Tensor) -> Tensor:
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in qkv.chunk(3, 2))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        x = self.tokens(inputs) + self.positions.weight
        for block in self.blocks:
            x = x + block.out(self.attend(block.qkv(x)))
            x = x + block.feed_forward(x)
        return F.cross_entropy(self.head(self.norm(x)).flatten(0, 1), targets.flatten())


def parse_settings() -> Settings:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=("gpt2", "quadtrix"), required=True)
    for name in ("layers", "heads", "width", "context", "batch", "vocabulary", "steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    return Settings(**vars(parser.parse_args()))


def main() -> None:
    settings = parse_settings()
    torch.manual_seed(1)
    torch.set_float32_matmul_precision("high")
    model = Model(settings).to(settings.device)
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)

    def time_steps(count: int) -> float:
        shape = (count, 2, settings.batch, settings.context)
        batches = torch.randint(settings.vocabulary, shape).to(settings.device)
        start = time.perf_counter()
        for inputs, targets in batches:
            torch.compiler.cudagraph_mark_step_begin()
            with torch.autocast(settings.device, torch.bfloat16):
                loss = compiled(inputs, targets)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        if not loss.isfinite().item():  # which also waits for the GPU
            raise SystemExit("the loss is not finite")
        return (time.perf_counter() - start) / count

    time_steps(WARMUP_STEPS)
    times = [time_steps(STEPS_A_TIMING) for _ in range(max(settings.steps // STEPS_A_TIMING, 1))]
    print(f"torch {torch.__version__}")
    print(f"parameters {sum(parameter.numel() for parameter in model.parameters())}")
    print(f"step_ms {1000 * statistics.median(times):.3f}")


if __name__ == "__main__":
    main()
