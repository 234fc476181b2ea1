"""A table's observation columns as rows: numbers, dates and names, any of which may have gaps."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rl.data.observations import LARGEST, Layout, Part
from rl.data.texts import vocabulary_of, words_of
from rl.data.words import FLAGS, folded, listed, natural
from rl.envs.spaces import MAX_INPUTS
from rl.errors import InputError, suggestion
from rl.logs.formats.cells import Cells
from rl.types import Array

LEAVE_OUT = "To leave a column out, list it in env.ignore=[...]."
# The commonest names keep their own inputs. Networks take far fewer than `uplift` does.
MAX_LABELS, MAX_LABELS_OF_SINGLE_ROWS = 1_000, 10_000
FEW_LABELS = 50
OTHER = "(other)"
LEAST_WORDS, TEXTS_CHECKED = 3, 500


class Kinds(NamedTuple):
    """The columns whose kind the settings give."""

    categories: Collection[str]
    texts: Collection[str] = ()
    complete: Collection[str] = ()  # numbers for which nothing may stand in


def read_observations(
    cells: Cells, keys: list[str], kinds: Kinds, chosen: bool, single_rows: bool
) -> tuple[Layout, Array]:
    """Columns go by kind and name, so their order in the file changes nothing.

    A column that nothing can be learned from is left out with a warning, unless it was `chosen`.
    """
    found: dict[str, tuple[Part, Array]] = {}
    for key in sorted(keys, key=natural):
        column = _column(cells, key, kinds, single_rows)
        if not isinstance(column, str):
            found[key] = column
        elif chosen or len(keys) == 1:
            raise InputError(f"Column '{cells.sheet.names[key]}' {column}. {LEAVE_OUT}")
        else:
            cells.warnings.append(f"Column '{cells.sheet.names[key]}' {column}, and is left out.")
    if not found:
        raise InputError(" ".join([*cells.warnings, "Add what was known at each decision."]))
    names = tuple(str(found[key][0].path[0]) for key in keys if key in found)
    layout, rows = Layout.joined(dict(found.values()), names)
    if layout.inputs > MAX_INPUTS:
        raise InputError(f"The columns make over {MAX_INPUTS:,} network inputs. {LEAVE_OUT}")
    return layout, rows


def rows_in(layout: Layout, cells: Cells) -> Array:
    """A table's rows in the terms of a policy that learned from another table."""
    require_columns(layout, cells.sheet.files[0][0], list(cells.sheet.names.values()))
    rows = []
    for part in layout.parts:
        key = folded(part.path[0])
        if part.kind != "numbers":
            codes, words = cells.words(key)
            values = part.coded(np.array(words, object))[codes]
        elif part.dates and (dates := cells.dates_or_none(key, part.dates, part.zone)):
            values = dates[0]
            cells.require(np.isfinite(values) | (part.fill is not None), key, "a date")
        else:
            values = _within_range(cells, key, cells.numbers(key, gaps=part.fill is not None))
        rows.append(part.rows(values).astype(np.float32))
    return np.hstack(rows)


def taking_new_names(layout: Layout) -> Layout:
    """The layout, in which a name that the logs lacked counts as their commonest, if need be."""
    parts = (
        replace(part, other=int(part.fill))
        if part.labels and part.other is None and part.fill is not None
        else part
        for part in layout.parts
    )
    return replace(layout, parts=tuple(parts))


def require_columns(layout: Layout, table: object, columns: list[str]) -> None:
    present = set(map(folded, columns))
    for name in layout.names:
        if folded(name) not in present:
            raise InputError(
                f"{table} has no column '{name}'.{suggestion(folded(name), present)} "
                f"This policy needs: {listed(layout.names)}."
            )


def _column(cells: Cells, key: str, kinds: Kinds, single_rows: bool) -> tuple[Part, Array] | str:
    """Its part and its rows, or else what is wrong with it."""
    name = cells.sheet.names[key].partition("' or '")[0]
    fix = f"If these are names, say env.categories=[{name}]. {LEAVE_OUT}"
    if key in kinds.texts:
        return _of_text(name, *cells.words(key))
    zone, named = cells.zone(key), key in kinds.categories
    dates = None if named else cells.dates_or_none(key, zone=zone)
    values = dates[0] if dates else None if named else cells.numbers_or_none(key, fix)
    if values is None and not named and is_text(*cells.words(key)):
        if single_rows:
            cells.notes.append(f"Column '{name}' is read as free text.")
            return _of_text(name, *cells.words(key))
        cells.warnings.append(
            f"Column '{name}' is free text, whose words count only with one decision per row."
        )
    if values is None or (not dates and cells.collide(key, values)):
        return _of_names(name, *cells.labels(key), cells.spellings(key), single_rows)
    if not len(present := _within_range(cells, key, values)[~np.isnan(values)]):
        return "is empty"
    has_gaps, usual = len(present) < len(values), float(np.median(present))
    part = Part("numbers", (), (name,), has_gaps=has_gaps, decimal=cells.marks.get(key)).centred_on(
        present
    )
    part = (
        replace(part, fill=usual)
        if has_gaps or (single_rows and key not in kinds.complete)
        else part
    )
    if not dates and np.isin(present, (0, 1)).all():
        part = replace(part, flags=_words_for_flags(*cells.words(key), values))
    if dates:
        part = replace(part, dates=dates[1], zone=zone, offsets=(float(round(usual)),))
    return part, part.rows(values).astype(np.float32)


def is_text(codes: Array, texts: list[str]) -> bool:
    """Whether its cells are sentences, and not names, addresses or a few stock phrases."""
    some = [text for text in texts[:: -(-len(texts) // TEXTS_CHECKED)] if text]
    if len(texts) <= FEW_LABELS:
        return False
    # Codes such as a1-b2-c3 have no spaces, and some scripts need none.
    words = np.mean([len(text.split() if text.isascii() else words_of(text)) for text in some])
    capitals = np.mean(
        [word[0].isupper() and word[1:].islower() for t in some for word in t.split()]
    )
    varied = len(texts) > len(codes) / 20 and capitals < 0.5
    return bool(words >= (LEAST_WORDS if varied else 2 * LEAST_WORDS + 1))


def _of_text(name: str, codes: Array, texts: list[str]) -> tuple[Part, Array] | str:
    vocabulary, places = vocabulary_of(np.array(texts, object)[codes].tolist())
    if not vocabulary:
        return "is text in which no word recurs"
    part = Part("words", (places,), (name,), vocabulary=vocabulary)
    return part, part.coded(np.array(texts, object))[codes]


def _words_for_flags(codes: Array, words: list[str], values: Array) -> tuple[str, ...]:
    """A column's usual words for no and yes, unless Python reads them as those numbers too."""
    usual = tuple(words[np.bincount(codes[values == x], minlength=1).argmax()] for x in (0, 1))
    return usual if {*map(folded, usual)} <= FLAGS.keys() - {"true", "false"} else ()


def _within_range(cells: Cells, key: str, values: Array) -> Array:
    cells.require(~(np.abs(values) >= LARGEST), key, "below 3e38")
    return values


def _of_names(
    name: str, codes: Array, labels: tuple[str, ...], written: list[str], single_rows: bool
) -> tuple[Part, Array] | str:
    counts, other = np.bincount(codes), None
    if len(labels) > max(FEW_LABELS, len(codes) / 2) and np.sum(counts == 1) > 0.9 * len(labels):
        return (
            f"looks like an identifier, with {len(labels):,} different names in "
            f"{len(codes):,} rows, such as {labels[-1]!r}"
        )
    limit = MAX_LABELS_OF_SINGLE_ROWS if single_rows else MAX_LABELS
    # Where some names occur only once, new ones will turn up in use.
    if len(labels) > limit or (single_rows and (counts.min() == 1 or len(labels) > FEW_LABELS)):
        kept = np.sort(np.argsort(-counts, kind="stable")[:limit])
        kept = kept[counts[kept] > (len(labels) > FEW_LABELS)]
        kept = kept[[folded(labels[i]) != OTHER for i in kept]]
        position = np.full(len(labels), other := len(kept))
        position[kept] = np.arange(len(kept))
        codes, labels = position[codes], (*(labels[i] for i in kept), OTHER)
    fill = float(np.bincount(codes).argmax()) if single_rows else None
    part = Part("categories", (), (name,), (0,), (len(labels),), labels=labels, fill=fill)
    known = set(map(folded, labels))
    spellings = tuple(sorted(word for word in set(written) - set(labels) if folded(word) in known))
    part = replace(part, other=other, spellings=spellings, has_gaps="" in labels)
    return part, codes.astype(np.float32)[:, None]
