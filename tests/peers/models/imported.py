"""ckpt-convert on small random models that transformers made, in its files and in llm.c's."""

import json
import struct
from pathlib import Path

import torch
from peer import check, run
from safetensors.torch import save_file
from tokenizers import Tokenizer, processors
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, LlamaConfig

from models.common import (
    assert_close,
    assert_scores_as,
    logprobs_in,
    our_logprobs,
    scramble,
    shakespeare,
)

TOKENS = 259  # the bytes, and three special tokens
NO_SPECIALS = dict(bos_token_id=None, eos_token_id=None)


def random_model(config):
    return scramble(AutoModelForCausalLM.from_config(config))


def gpt2(**settings):
    shape = dict(vocab_size=TOKENS, n_positions=64, n_embd=32, n_layer=2, n_head=4)
    return random_model(GPT2Config(**shape | NO_SPECIALS | settings))


def llama(**settings):
    shape = dict(vocab_size=TOKENS, max_position_embeddings=64, hidden_size=32, num_hidden_layers=2)
    shape |= dict(intermediate_size=40, num_attention_heads=4, num_key_value_heads=2)
    return random_model(LlamaConfig(**shape | NO_SPECIALS | settings))


def write_byte_tokenizer(folder):
    Path(folder, "tokenizer.json").write_bytes(run("tok", "--train", TOKENS, stdin=b"text"))


def assert_imports_as(model, source, *options):
    """Through position 63, at which rotary channels that were paired wrongly have drifted apart."""
    path = f"{source}.safetensors"
    run("ckpt-convert", *options, source, path)
    assert_scores_as(path, shakespeare(65), lambda ids: model(ids).logits, source)
    return path


def compare_both_ways(folder, model, dtype=torch.float32, **saving):
    model.to(dtype).save_pretrained(folder, **saving)
    write_byte_tokenizer(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    path = assert_imports_as(model, folder)
    run("ckpt-convert", "--to", "hf", path, f"{folder}-again")
    again = AutoModelForCausalLM.from_pretrained(f"{folder}-again", dtype=torch.float32)
    assert_scores_as(path, shakespeare(65), lambda ids: again(ids).logits, f"{folder}, exported")


@check
def gpt2s_square_projections_come_and_go_the_right_way_round():
    compare_both_ways("usual", gpt2())
    compare_both_ways("untied", gpt2(tie_word_embeddings=False, n_inner=32), torch.float16)
    compare_both_ways("erf", gpt2(activation_function="gelu", layer_norm_epsilon=0.01))
    compare_both_ways("relu", gpt2(activation_function="relu", vocab_size=320))


@check
def llamas_rotary_queries_and_keys_come_and_go_unpermuted():
    compare_both_ways("usual", llama())
    rope = {"rope_type": "default", "rope_theta": 300.0}
    compare_both_ways("tied", llama(tie_word_embeddings=True, rope_parameters=rope))
    compare_both_ways("wide-heads", llama(head_dim=12, rms_norm_eps=0.01))
    compare_both_ways("biased", llama(attention_bias=True, mlp_bias=True))


@check
def a_model_in_several_files_of_bf16_is_the_same_model():
    compare_both_ways("parts", llama(), torch.bfloat16, max_shard_size="20KB")
    assert len(list(Path("parts").glob("*.safetensors"))) > 2


@check
def prefixes_masks_and_a_repeated_head_make_no_difference():
    model = gpt2()
    body = {name: x.clone() for name, x in model.transformer.state_dict().items()}
    masks = {f"h.{i}.attn.bias": torch.ones(1, 1, 64, 64).tril() for i in range(2)}
    masks |= {f"h.{i}.attn.masked_bias": torch.tensor(-1e4) for i in range(2)}
    head = {"lm_head.weight": body["wte.weight"].clone()}
    prefixed = {f"transformer.{name}": x for name, x in (body | masks).items()}
    variants = {
        "bare": body | masks,
        "prefixed": prefixed | head,
        "compiled": {f"_orig_mod.{name}": x for name, x in (prefixed | head).items()},
    }
    for folder, tensors in variants.items():
        model.config.save_pretrained(folder)
        write_byte_tokenizer(folder)
        save_file(tensors, f"{folder}/model.safetensors")
        assert_imports_as(model, folder)


@check
def an_older_llama_config_names_its_rotary_base_at_the_top():
    model = llama(rope_parameters={"rope_type": "default", "rope_theta": 300.0})
    model.save_pretrained("older")
    write_byte_tokenizer("older")
    config = json.loads(Path("older/config.json").read_text())
    del config["rope_parameters"], config["head_dim"]
    config |= {"rope_theta": 300.0, "rope_scaling": None}
    Path("older/config.json").write_text(json.dumps(config))
    assert_imports_as(model, "older")


@check
def a_text_is_scored_after_the_token_that_its_tokenizer_puts_first():
    model, text = llama(), shakespeare(60)
    model.save_pretrained("begins")
    tokenizer = Tokenizer.from_buffer(run("tok", "--train", TOKENS, stdin=b"text"))
    first = ("<|im_start|>", tokenizer.token_to_id("<|im_start|>"))
    tokenizer.post_processor = processors.TemplateProcessing(f"{first[0]} $A", None, [first])
    tokenizer.save("begins/tokenizer.json")
    run("ckpt-convert", "begins", "ours")
    run("ckpt-convert", "--to", "hf", "ours", "again")
    ids = tokenizer.encode(text.decode()).ids
    assert (
        ids[0] == first[1] and AutoTokenizer.from_pretrained("again").encode(text.decode()) == ids
    )
    theirs = logprobs_in(model(torch.tensor([ids[:-1]])).logits[0], ids)
    assert_close(our_logprobs("ours", text), theirs, 1e-4, "after the first token")


@check
def gpt2s_heads_may_be_counted_under_llamas_name():
    gpt2().save_pretrained("renamed")
    write_byte_tokenizer("renamed")
    path = Path("renamed/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"num_attention_heads": 2}))
    assert_imports_as(AutoModelForCausalLM.from_pretrained("renamed"), "renamed")


def llmc_file(model, version):
    """A header of 256 ints, then each kind of tensor for all layers, as PyTorch's Linear has it.

    Version 3 is fp32, and 5 is bf16. The tokens are padded to a multiple of 128.
    """
    config, state = model.config, model.transformer.state_dict()
    padding = -config.vocab_size % 128
    tensors = [state["wte.weight"], torch.zeros(padding, config.n_embd), state["wpe.weight"]]
    for layer in ["ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"]:
        for kind in ["weight", "bias"]:
            tensors += [state[f"h.{i}.{layer}.{kind}"].t() for i in range(config.n_layer)]
    tensors += [state["ln_f.weight"], state["ln_f.bias"]]
    values = torch.cat([x.flatten() for x in tensors])
    values = values.bfloat16() if version == 5 else values

    header = [20240326, version, config.n_positions, config.vocab_size, config.n_layer]
    header += [config.n_head, config.n_embd, config.vocab_size + padding]
    return struct.pack("<8i992x", *header) + values.view(torch.uint8).numpy().tobytes()


@check
def llmc_files_come_and_go_in_its_layout():
    model = gpt2().bfloat16().float()
    write_byte_tokenizer(".")
    for version in [3, 5]:
        Path(f"version-{version}").write_bytes(llmc_file(model, version))
        path = assert_imports_as(model, f"version-{version}", "-v", "tokenizer.json")
        run("ckpt-convert", "--to", "llmc", path, f"again-{version}")
        assert Path(f"again-{version}").read_bytes() == llmc_file(model, version), version
