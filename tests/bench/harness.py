"""Benchmarks with transformers, under the rules of EleutherAI's lm-evaluation-harness.

So that its speed is a fair mark, it batches requests of like length, and runs the head only where
a token is scored.
"""

import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH_TOKENS = 2048

Record = dict[str, Any]


class Request(NamedTuple):
    ids: list[int]
    scored: int  # how many of the last ids


class Score(NamedTuple):
    logprob: float
    is_greedy: bool


class Harness:
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self.model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def request(self, context: str, continuation: str) -> Request:
        """The two are encoded as one. White space at the context's end is scored."""
        ids = self.encode(context + continuation)
        return Request(ids, len(ids) - len(self.encode(context.rstrip())))

    def score_batch(self, requests: list[Request]) -> list[Score]:
        inputs = pad_sequence([torch.tensor(ids[:-1]) for ids, _ in requests], batch_first=True)
        states = self.model.base_model(inputs, use_cache=False).last_hidden_state
        pairs = zip(states, requests, strict=True)
        rows = torch.cat([state[: len(ids) - 1][-scored:] for state, (ids, scored) in pairs])
        logprobs = self.model.lm_head(rows).float().log_softmax(-1)
        targets = torch.tensor([target for ids, scored in requests for target in ids[-scored:]])
        sizes = [scored for _, scored in requests]
        taken = logprobs.gather(1, targets[:, None]).double().split(sizes)
        hits = (logprobs.argmax(-1) == targets).split(sizes)
        return [Score(x.sum().item(), bool(hit.all())) for x, hit in zip(taken, hits, strict=True)]

    def score(self, requests: list[Request]) -> list[Score]:
        waiting = sorted(range(len(requests)), key=lambda i: -len(requests[i].ids))
        scores: dict[int, Score] = {}
        with torch.inference_mode():
            while waiting:
                lengths = [len(requests[i].ids) - 1 for i in waiting[:BATCH_TOKENS]]
                alike = sum(length >= 0.9 * lengths[0] for length in lengths)
                count = max(1, min(alike, BATCH_TOKENS // lengths[0]))
                batch, waiting = waiting[:count], waiting[count:]
                scores.update(
                    zip(batch, self.score_batch([requests[i] for i in batch]), strict=True)
                )
        return [scores[i] for i in range(len(requests))]

    def lambada(self, records: list[Record]) -> dict[str, float]:
        parts = (record["text"].rpartition(" ") for record in records)
        scores = self.score([self.request(start, space + word) for start, space, word in parts])
        return {
            "accuracy": statistics.fmean(score.is_greedy for score in scores),
            "perplexity": math.exp(-statistics.fmean(score.logprob for score in scores)),
        }

    def picks(self, records: list[Record]) -> list[tuple[int, int]]:
        """For each question, the likeliest choice, and the likeliest for its characters."""
        requests = [self.request(r["context"], " " + c) for r in records for c in r["choices"]]
        scores, picks = iter(self.score(requests)), []
        for record in records:
            totals = torch.tensor([next(scores).logprob for _ in record["choices"]])
            lengths = torch.tensor([len(choice) for choice in record["choices"]])
            picks.append((int(totals.argmax()), int((totals / lengths).argmax())))
        return picks

    def choice(self, records: list[Record]) -> dict[str, float]:
        pairs = list(zip(self.picks(records), (record["label"] for record in records), strict=True))
        return {
            "accuracy": statistics.fmean(plain == label for (plain, _), label in pairs),
            "accuracy_norm": statistics.fmean(normed == label for (_, normed), label in pairs),
        }

    def perplexity(self, ids: list[int], context: int, stride: int) -> dict[str, float]:
        """Each token but the first is scored in the first window that predicts it."""
        requests, done = [], 1
        for start in range(0, len(ids), stride):
            end = min(start + context + 1, len(ids))
            if end > done:
                requests.append(Request(ids[start:end], end - done))
            done = end
        total = sum(score.logprob for score in self.score(requests))
        return {"tokens": len(ids) - 1, "perplexity": math.exp(-total / (len(ids) - 1))}
