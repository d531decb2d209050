#!/usr/bin/env python3
"""Tokenizes a text with libtensor, and prints the five likeliest next tokens with their logits.

    python3 logits.py run/best.safetensors 'To be or not to'

It needs only ctypes. Set LD_LIBRARY_PATH if the library is not in a standard folder.
"""

import ctypes
import os
import sys
from ctypes import POINTER, byref, c_char, c_char_p, c_double, c_size_t, c_uint32, c_void_p

lib = ctypes.CDLL("libtensor.so.0")
lib.tn_error_message.restype = c_char_p
lib.tn_get_number.restype = c_double
lib.tn_lm_tokenizer.restype = c_void_p
lib.tn_tokenizer_piece.restype = POINTER(c_char)


def check(status: int) -> None:
    if status != 0:
        sys.exit(f"logits.py: {lib.tn_error_message().decode(errors='replace')}")


def piece(tokenizer: c_void_p, token: int) -> bytes:
    size = c_size_t()
    data = lib.tn_tokenizer_piece(tokenizer, c_uint32(token), byref(size))
    return ctypes.string_at(data, size.value)


def main(path: bytes, text: bytes) -> None:
    lm = c_void_p()
    check(lib.tn_lm_create(byref(lm)))
    check(lib.tn_lm_open(lm, path))
    tokenizer = c_void_p(lib.tn_lm_tokenizer(lm))

    ids, count = POINTER(c_uint32)(), c_size_t()
    check(lib.tn_tokenizer_encode(tokenizer, text, c_size_t(len(text)), byref(ids), byref(count)))
    print(*ids[: count.value])

    vocabulary = int(lib.tn_get_number(lm, b"vocabulary"))
    logits = (ctypes.c_float * vocabulary)()
    check(lib.tn_lm_logits(lm, ids, count, logits, c_size_t(vocabulary)))
    for token in sorted(range(vocabulary), key=lambda token: -logits[token])[:5]:
        print(f"{token}\t{logits[token]:.4f}\t{piece(tokenizer, token)!r}")
    lib.tn_lm_free(lm)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: logits.py MODEL TEXT")
    main(*map(os.fsencode, sys.argv[1:]))
