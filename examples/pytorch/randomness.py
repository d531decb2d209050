"""lmpipe's random numbers, as in lib/base/random.c: each is a function of a key and an index."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MASK = 2**64 - 1
WEIGHTS, SHUFFLE = 1, 2  # bits(seed, purpose) is the key to that purpose's numbers


def mix(x: Any) -> Any:
    """SplitMix64's output function, of an int or of an array of uint64."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def bits(key: int, index: Any) -> Any:
    """64 random bits for the index, or for each of an array of them."""
    return mix((mix(key) + (index + 1) * 0x9E3779B97F4A7C15) & MASK)


def normals(key: int, count: int) -> NDArray[np.float64]:
    """By Box and Muller's method."""
    drawn = bits(key, np.arange(count, dtype=np.uint64))
    u, v = ((drawn >> 40) + 1) / 2**24, (drawn & 0xFFFFFF) / 2**24
    return np.asarray(np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v))


def permutation(key: int, count: int, index: int) -> int:
    """One element of a shuffle of range(count): a Feistel network, applied until it is in range."""
    rounds = 8
    half = max(1, ((count - 1).bit_length() + 1) // 2)
    mask = (1 << half) - 1
    while True:
        left, right = index >> half, index & mask
        for turn in range(rounds):
            left, right = right, left ^ (bits(key, right * rounds + turn) & mask)
        index = left << half | right
        if index < count:
            return index
