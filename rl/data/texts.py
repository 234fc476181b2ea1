"""Free text as a bag of words: which of a vocabulary's words each text holds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from rl.types import Array

# Scripts that put no spaces between words are taken a character at a time.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])[\w\u0300-\u036f\u0900-\u0dff])+|[?!$%=]")
MAX_VOCABULARY, MAX_WORDS = 30_000, 128  # in all, and the different ones that count in one text
LEAST_TEXTS = 3  # a rarer word teaches nothing, and may be somebody's name
TEXTS_SAMPLED = 50_000


def words_of(text: Any) -> list[str]:
    """The different words of a cell, in order. A gap has none."""
    if text is None or str(text) in ("nan", "<NA>"):
        return []
    return list(dict.fromkeys(WORD.findall(unicodedata.normalize("NFKC", str(text)).casefold())))


def vocabulary_of(texts: Sequence[str]) -> tuple[tuple[str, ...], int]:
    """The common words, and how many of them nearly every text stays within."""
    each = list(map(words_of, texts[:: -(-len(texts) // TEXTS_SAMPLED)]))
    counts = sorted(Counter(chain.from_iterable(each)).items(), key=lambda w: (-w[1], w[0]))
    vocabulary = tuple(word for word, count in counts[:MAX_VOCABULARY] if count >= LEAST_TEXTS)
    return vocabulary, int(np.clip(np.quantile(list(map(len, each)), 0.999) + 8, 1, MAX_WORDS))


def numbered_words(texts: Sequence[Any], numbers: Mapping[str, int], places: int) -> Array:
    """[texts, places]. Of a longer text, the first different words count."""
    rows = np.zeros((len(texts), places), np.float32)
    for row, text in zip(rows, texts, strict=True):
        own = [numbers[word] for word in words_of(text) if word in numbers][:places]
        row[: len(own)] = own
    return rows
