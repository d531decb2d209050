"""Time transformers' decoding, as the peer of `sample --device cuda`.

The model is a Llama with random bf16 weights, so nothing is downloaded. It samples at temperature
0.8, first with the default KV cache and then with a static one, which on a GPU is compiled into
CUDA graphs. Each rate is printed when it is known, and leaves out the prefill.
"""

import argparse
import statistics
import time

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, LlamaConfig, StoppingCriteria, StoppingCriteriaList

PROMPT_TOKENS = 8


class PrefillClock(StoppingCriteria):  # type: ignore[misc, unused-ignore]
    """Notes when the first token is ready, and never stops a sequence."""

    def __init__(self) -> None:
        self.started = 0.0
        self.never: Tensor | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor, **_: object) -> Tensor:
        if self.never is None:
            self.never = torch.zeros_like(input_ids[:, 0], dtype=torch.bool)
            input_ids[0, -1].item()  # waits for the GPU
            self.started = time.perf_counter()
        return self.never


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = ("layers", "heads", "kv-heads", "width", "ffn", "context", "vocabulary")
    for name in (*sizes, "streams", "tokens", "rounds"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    config = LlamaConfig(
        vocab_size=arguments.vocabulary,
        hidden_size=arguments.width,
        intermediate_size=arguments.ffn,
        num_hidden_layers=arguments.layers,
        num_attention_heads=arguments.heads,
        num_key_value_heads=arguments.kv_heads,
        max_position_embeddings=arguments.context,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    torch.manual_seed(1)
    with torch.device(arguments.device):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        prompts = torch.randint(arguments.vocabulary, (arguments.streams, PROMPT_TOKENS))

    def tokens_per_second(cache: str) -> float:
        clock = PrefillClock()
        output = model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            max_new_tokens=arguments.tokens,
            do_sample=True,
            temperature=0.8,
            top_k=0,
            cache_implementation=cache,
            stopping_criteria=StoppingCriteriaList([clock]),
        ).cpu()
        decoded: int = output[:, PROMPT_TOKENS + 1 :].numel()
        return decoded / (time.perf_counter() - clock.started)

    for cache in ("dynamic", "static"):
        tokens_per_second(cache)
        rate = statistics.median(tokens_per_second(cache) for _ in range(arguments.rounds))
        print(f"tokens_per_second {rate:.1f} with a {cache} cache", flush=True)


if __name__ == "__main__":
    main()
