"""PEFT's side of lora.py: makes a random model of a published shape, or times LoRA steps on it."""

import argparse

import torch
from lora import BATCH, CONTEXT, MODELS, RANK, WARMUP_STEPS
from peft import LoraConfig, get_peft_model
from pytorch_modes import serve
from training import THREADS
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils.logging import disable_progress_bar


def make_model(name: str, folder: str) -> None:
    config = AutoConfig.for_model(**MODELS[name], tie_word_embeddings=True)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


def time_steps(folder: str, dtype: torch.dtype, is_compiled: bool) -> None:
    """The adapter has the base's type, which is PEFT's fastest way."""
    torch.set_num_threads(THREADS)
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    config = LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
    model = get_peft_model(base, config, autocast_adapter_dtype=False).train()
    if is_compiled:  # block by block, so that one compilation serves them all
        for block in base.model.layers:
            block.compile()
        base.loss_function = torch.compile(base.loss_function)
    adapter = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(adapter, lr=1e-4, fused=True)

    def step() -> None:
        ids = torch.randint(base.config.vocab_size, (BATCH, CONTEXT))
        model(input_ids=ids, labels=ids, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(adapter, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    serve(step, BATCH * CONTEXT, WARMUP_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--make", choices=MODELS)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    disable_progress_bar()
    if args.make:
        make_model(args.make, args.folder)
    else:
        dtype = torch.bfloat16 if args.precision == "bf16" else torch.float32
        time_steps(args.folder, dtype, args.compile)


if __name__ == "__main__":
    main()
