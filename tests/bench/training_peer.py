"""Prints the tokens a second of PyTorch's median training step on the CPU, in one precision."""

import argparse
import statistics
import time
from dataclasses import replace

import torch
from torch_step import Model, Settings
from training import SHAPES, THREADS, WARMUP_STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("precision", choices=["fp32", "bf16"])
    args = parser.parse_args()
    shape = SHAPES[args.shape]
    sizes = (shape.layers, shape.heads, shape.width, shape.context, shape.batch, shape.vocabulary)
    torch.set_num_threads(THREADS)
    settings = Settings(shape.architecture, *sizes, shape.steps, "cpu")
    model = Model(replace(settings, vocabulary_multiple=1, gelu_approximation="none"))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)

    def seconds_of_step() -> float:
        inputs, targets = torch.randint(shape.vocabulary, (2, shape.batch, shape.context))
        started = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = model(inputs, targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - started

    times = [seconds_of_step() for _ in range(shape.steps)]
    print(shape.batch * shape.context / statistics.median(times[WARMUP_STEPS:]))


if __name__ == "__main__":
    main()
