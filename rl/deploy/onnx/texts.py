"""Finding a vocabulary's words in free text, as part of an ONNX graph.

ONNX folds letter case only by the machine's locale. So a text is cut into characters, a table
folds each, and a word is known by a hash of its characters and their places.
"""

from functools import cache
from typing import Any
from unicodedata import category, normalize

import ndonnx as ndx
import numpy as np
import spox
from ndonnx.extensions import static_map
from onnx import TensorProto, helper
from spox.opset.ai.onnx import v17 as operators
from spox.opset.ai.onnx.v18 import scatter_elements

from rl.data.observations import Part
from rl.data.texts import WORD
from rl.types import Array

SEPARATOR, UNKNOWN = 0, 1  # the codes of what is in no word, and of a letter of no known word
NOTHING = -1  # in a slot that a folded character does not need
SLOTS = 3  # a character may fold into several, as ß does
LAST_CHARACTER = 0x1FFFF  # later ones count as letters
HASH_BITS, PLACES = 20, 64  # of each factor; places in a longer word share theirs


def numbered_words(part: Part, texts: Any) -> Any:
    """[n, places], as `Part.coded` gives them for [n] texts in Unicode's composed form."""
    letters = {c: i for i, c in enumerate(sorted(set("".join(part.vocabulary))), UNKNOWN + 1)}
    rng = np.random.default_rng(0)
    of_letters, of_places = (rng.integers(1, 2**HASH_BITS, n) for n in (len(letters) + 2, PLACES))
    numbers = {
        int(of_letters[[letters[c] for c in word]] @ np.resize(of_places, len(word))): number
        for number, word in enumerate(part.vocabulary, 1)
    }
    code, stands_alone = _folded(texts, letters)
    is_letter = (code > SEPARATOR).astype(ndx.int64)
    # Each word has a run of its own, since whatever is not inside a word begins a new one.
    breaks = ((code == SEPARATOR) | stands_alone).astype(ndx.int64)
    run = 2 * ndx.cumulative_sum(breaks, axis=1) - breaks
    runs = ndx.concat([run, run, run[:, :1]], axis=1) * 0
    so_far = ndx.cumulative_sum(is_letter, axis=1)
    before = _scattered(runs + 2**40, run, so_far - is_letter, "min")
    place = (so_far - is_letter - ndx.take_along_axis(before, run, axis=1)) % PLACES
    terms = looked_up(of_letters, ndx.maximum(code, 0)) * looked_up(of_places, place) * is_letter
    words = static_map(_scattered(runs, run, terms, "add"), numbers, 0)
    return _first_distinct(words, len(part.vocabulary), part.columns)


def _folded(texts: Any, letters: dict[str, int]) -> tuple[Any, Any]:
    """[n, slots]: the codes of the folded characters, and which are a word by themselves."""
    rows = {(UNKNOWN, *[NOTHING] * (SLOTS - 1), *[0] * SLOTS): 0}
    known = {}
    for character, (into, kinds) in _foldings().items():
        pairs = zip(into, kinds, strict=True)
        codes = [letters.get(c, UNKNOWN) if kind else SEPARATOR for c, kind in pairs]
        spare = SLOTS - len(codes)
        row = *codes, *[NOTHING] * spare, *(int(k == "alone") for k in kinds), *[0] * spare
        if number := rows.setdefault(row, len(rows)):
            known[character] = number
    table, positions = np.array(list(rows)), static_map(_characters(texts), known, 0)
    shape = ndx.concat([texts.dynamic_shape, ndx.asarray(np.array([-1]))])
    halves = np.split(table, 2, axis=1)
    code, is_alone = (ndx.reshape(looked_up(half.copy(), positions), shape) for half in halves)
    return code, is_alone == 1


@cache
def _foldings() -> dict[str, tuple[str, list[str]]]:
    """What each character folds into, and whether each of those is a word, is in one, or is not."""

    @cache
    def kind_of(character: str) -> str:
        if not WORD.fullmatch(character):
            return ""
        return "inside" if WORD.fullmatch(2 * character) else "alone"

    assigned = (chr(i) for i in range(1, LAST_CHARACTER) if category(chr(i)) not in ("Cn", "Cs"))
    into = {each: normalize("NFKC", each).casefold()[:SLOTS] for each in assigned}
    return {each: (own, list(map(kind_of, own))) for each, own in into.items()}


def _characters(texts: Any) -> Any:
    """[n, 1 + the longest text], filled with spaces. The operator is ONNX Runtime's own."""
    settings = {"mark": 0, "mincharnum": 1, "pad_value": " ", "separators": [""]}
    node = helper.make_node("Tokenizer", ["texts"], ["characters"], domain="com.microsoft")
    node.attribute.extend(helper.make_attribute(*each) for each in settings.items())
    graph = helper.make_graph(
        [node],
        "characters",
        [helper.make_tensor_value_info("texts", TensorProto.STRING, [None])],
        [helper.make_tensor_value_info("characters", TensorProto.STRING, [None, None])],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    cut = spox.inline(helper.make_model(graph, opset_imports=opsets))
    return ndx.asarray(cut((texts + " ").unwrap_spox())["characters"])


def _first_distinct(words: Any, vocabulary: int, places: int) -> Any:
    """From [n, runs] numbers, the first so many different ones that are not 0, and then 0s."""
    never = 2**30
    at = ndx.cumulative_sum(words * 0 + 1, axis=1) + never * (words == 0).astype(ndx.int64)
    blank = ndx.asarray(np.full((1, max(vocabulary + 1, places)), never, np.int32))
    blank = blank + (words[:, :1] * 0).astype(ndx.int32)
    firsts = _scattered(blank, words, at.astype(ndx.int32), "min").unwrap_spox()
    found, numbers = operators.top_k(firsts, operators.const([places]), axis=1, largest=0)
    return ndx.where(ndx.asarray(found) < never, ndx.asarray(numbers), 0)


def _scattered(into: Any, places: Any, values: Any, reduction: str) -> Any:
    arguments = (each.unwrap_spox() for each in (into, places, values))
    return ndx.asarray(scatter_elements(*arguments, axis=1, reduction=reduction))


def looked_up(table: Array, places: Any) -> Any:
    """The rows of a table, for places of any shape."""
    return ndx.asarray(operators.gather(operators.const(table), places.unwrap_spox()))
