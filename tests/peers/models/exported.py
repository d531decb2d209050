"""Models trained here, in transformers and in llama.cpp."""

import functools
import json
import subprocess
from pathlib import Path

from llama_cpp_programs import llama_cpp_folder, llama_cpp_ids
from peer import assert_same, check, run
from transformers import AutoModelForCausalLM, AutoTokenizer

from models.common import FP32, KEPT, assert_scores_as, ids_of, make_shards, shakespeare

# The models learn this much by heart, so that their greedy text has no near ties and no loops.
TEXT_SIZE = 400
PROMPT, LENGTH = "First Citizen:\nBefore we", 32
GREEDY = ["-t", 0, "-n", LENGTH]
AWKWARD = "It's 12345  caf\u00e9s,\n\n\t\u65e5\u672c \U0001f642 we'll   proceed ".encode()
REPLIES = {"Who are you?": "A small model.", "Où est la mer ?": "À l'ouest.", "2 + 2?": "It is 4."}

MODELS = {
    "gpt2-bytes": "--arch gpt2",
    "gpt2-bpe": "--arch gpt2 --no-tie",
    # LoRA cannot steer an LM head that began at zero and is still small.
    "llama-bytes": "--arch llama --kv-heads 2 --no-tie --weight-init unit",
    "llama-bpe": "--arch llama --kv-heads 2 --tie",
    "chat-bpe": "--arch llama",
}
PLAIN_MODELS = [name for name in MODELS if not name.startswith("chat")]


def question(text):
    return [{"role": "user", "content": text}]


@functools.cache
def trained(name):
    """The path of its checkpoint."""
    text, options = shakespeare(TEXT_SIZE), []
    if name.startswith("chat"):
        turns = (question(q) + [{"role": "assistant", "content": a}] for q, a in REPLIES.items())
        text = "\n".join(json.dumps({"messages": messages}) for messages in turns).encode()
        options += ["--chat"]
    if name.endswith("bpe"):
        Path("tokenizer.json").write_bytes(run("tok", "--train", 400, stdin=shakespeare(20000)))
        options += ["-v", "tokenizer.json"]
    make_shards(text, options, ["--val", 0])
    recipe = "--layers 2 --width 64 --heads 4 --context 64 --batch 3 --steps 120 --dropout 0"
    folder = Path(KEPT.name, name)
    run("train", *FP32, "--threads", 1, *f"{recipe} {MODELS[name]}".split(), "-o", folder, "shards")
    return folder / "final.safetensors"


def our_continuation(name):
    text = run("sample", trained(name), *FP32, *GREEDY, "-p", PROMPT).decode()
    assert len(set(text)) > 8, f"{name} has learned too little to show anything: {text!r}"
    return text


def our_reply(prompt):
    path = trained("chat-bpe")
    turns = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    stream = run("tok", "-v", path, "--special", stdin=turns.encode())
    stream = run("sample", path, *FP32, *GREEDY, "--stream", stdin=stream)
    return run("tok", "-d", stdin=stream).decode()


def in_transformers(name):
    run("ckpt-convert", "--to", "hf", trained(name), name)
    return AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)


def greedy_ids(model, inputs):
    ids = model.generate(**inputs, do_sample=False, max_new_tokens=LENGTH)
    return ids[0, inputs["input_ids"].shape[1] :]


@check
def transformers_gives_our_tokens_scores_and_greedy_text():
    for name in PLAIN_MODELS:
        tokenizer, model = in_transformers(name)
        assert_same(ids_of(trained(name), AWKWARD), tokenizer.encode(AWKWARD.decode()), name)
        assert_scores_as(trained(name), AWKWARD, lambda ids, m=model: m(ids).logits, name)
        ids = greedy_ids(model, tokenizer(PROMPT, return_tensors="pt"))
        assert_same(our_continuation(name), tokenizer.decode(ids), name)


@check
def transformers_finds_a_chat_models_template_and_stop_token():
    tokenizer, model = in_transformers("chat-bpe")
    for prompt, reply in REPLIES.items():
        assert our_reply(prompt) == reply
        inputs = tokenizer.apply_chat_template(
            question(prompt), add_generation_prompt=True, return_tensors="pt"
        )
        assert_same(reply + "<|im_end|>", tokenizer.decode(greedy_ids(model, inputs)), prompt)


def as_gguf(checkpoint, dtype="f32"):
    path = Path(f"{checkpoint.parent.name}-{dtype}.gguf")
    run("ckpt-convert", "--dtype", dtype, checkpoint, path)
    return path


def llama_cpp_text(path, prompt, *options):
    """On a busy machine it may exit with output still queued. The timings come after the text."""
    command = [llama_cpp_folder() / "llama-completion", "--offline", "-m", path, "-p", prompt]
    command += ["--temp", "0", "-n", str(LENGTH), "-t", "1", "--no-display-prompt", "--no-warmup"]
    for _ in range(20):
        result = subprocess.run([*command, *options], input=b"", capture_output=True)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        if b"perf_print" in result.stderr:
            return result.stdout.decode().removesuffix("\n\n")
    raise AssertionError("llama-completion never printed its timings")


@check
def llama_cpp_gives_our_tokens_and_greedy_text():
    for name in PLAIN_MODELS:
        path = as_gguf(trained(name))
        assert_same(ids_of(trained(name), AWKWARD), llama_cpp_ids(path, AWKWARD), name)
        theirs = llama_cpp_text(path, PROMPT, "--no-conversation")
        assert_same(our_continuation(name), theirs, name)


@check
def llama_cpp_runs_the_smaller_types():
    for name in ["gpt2-bytes", "llama-bpe"]:
        for dtype in ["f16", "bf16", "q8_0"]:
            theirs = llama_cpp_text(as_gguf(trained(name), dtype), PROMPT, "--no-conversation")
            assert_same(our_continuation(name)[:12], theirs[:12], f"{name} in {dtype}")


@check
def llama_cpp_finds_a_chat_models_template_and_stop_token():
    """It converses only with a model that has a template."""
    path = as_gguf(trained("chat-bpe"))
    for prompt, reply in REPLIES.items():
        theirs = llama_cpp_text(path, prompt, "--jinja", "--single-turn")
        assert_same(f"{reply} [end of text]", theirs.strip(), prompt)
