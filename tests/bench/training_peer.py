"""PyTorch's side of training.py: times training steps on the CPU, as pytorch_modes.py asks."""

import argparse
from dataclasses import replace

import torch
from pytorch_modes import serve
from torch_step import Model, Settings
from training import SHAPES, THREADS, WARMUP_STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    shape = SHAPES[args.shape]
    sizes = (shape.layers, shape.heads, shape.width, shape.context, shape.batch, shape.vocabulary)
    torch.set_num_threads(THREADS)
    settings = Settings(shape.architecture, *sizes, shape.steps, "cpu")
    model = Model(replace(settings, vocabulary_multiple=1, gelu_approximation="none"))
    model.head.bias = None  # which quadtrix has, but PyTorch is spared
    loss_of = torch.compile(model) if args.compile else model
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)

    def step() -> None:
        inputs, targets = torch.randint(shape.vocabulary, (2, shape.batch, shape.context))
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = loss_of(inputs, targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    serve(step, shape.batch * shape.context, WARMUP_STEPS)


if __name__ == "__main__":
    main()
