"""Columns of cells as numbers, flags and labels. A cell that is none of these is named."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rl.data.dates import ISO, formats_of, seconds_of, zone_of
from rl.data.numerals import AS_NEGATIVE, NEGATIVE, group_marks, number_pattern
from rl.data.words import FLAGS, MISSING, folded, from_text, listed, natural
from rl.errors import InputError
from rl.logs.formats.sheets import Sheet, blank
from rl.types import Array

FEW_WORDS = 1_000  # with no more, it is quicker to read each distinct cell once
_CODE = r"^(0\d+|\d+[eE]\d+|\d{16,})$"  # such as 007, 1E3 and a card's number
NO_BREAK_SPACE = "\xa0"
MARKS = {"point": ".", "comma": ","}

# What a spreadsheet makes of a number or a moment: 5%, $3, 12 kg, 2024-01-31, 10:30.
_FORMATTED = re.compile(
    r"[-+(]?[$€£¥]\s?[-+]?[\d.,\s]+\)?|[-+]?[\d.,\s]*\d(\s?[%$€£¥°]|\s\S{1,4})"
    r"|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*|\d\d?:\d\d.*"
)


def _as_usually_written(words: Any) -> Any:
    """With ASCII digits, and any minus sign in front."""
    if not pc.all(pc.string_is_ascii(words)).as_py():
        words = pc.utf8_normalize(words, "NFKC")
    return pc.replace_substring_regex(words, NEGATIVE, AS_NEGATIVE)


def _matches(cells: Any, pattern: str) -> Array:
    return np.asarray(pc.fill_null(pc.match_substring_regex(cells, pattern), False))


class Cells:
    """Each method takes a column's folded name."""

    def __init__(self, sheet: Sheet, decimal: str | None, outcomes: Collection[str] = ()) -> None:
        """`outcomes` are the columns without which an episode is incomplete."""
        self.sheet, self.decimal, self.outcomes = sheet, decimal, outcomes
        self.notes, self.warnings = list[str](), list[str]()
        self.marks: dict[str, str | None] = {}  # by column, where it took a decimal mark to read it

    def numbers(self, key: str, gaps: bool = False) -> Array:
        """With `gaps`, a missing value is NaN."""
        values = self._parsed(key)
        good = np.isfinite(values)
        self.require(
            good | self.gaps(key) if gaps and not good.all() else good, key, "a finite number"
        )
        return values

    def gaps(self, key: str) -> Array:
        """Which cells are empty, or hold a word for a missing number."""
        cells = self.sheet.columns[key]
        if not pa.types.is_string(cells.type):
            return blank(cells)
        words = pc.utf8_lower(pc.fill_null(self._text(key), ""))
        return np.asarray(pc.is_in(words, pa.array(sorted(MISSING))))

    def is_plain(self, key: str) -> bool:
        """Whether it holds single values, and not lists, records or bytes."""
        kind = self.sheet.columns[key].type
        return not (pa.types.is_nested(kind) or pa.types.is_binary(kind))

    def zone(self, key: str) -> str | None:
        """The time zone that a column of dates is kept in, if it names one."""
        if pa.types.is_string(kind := self.sheet.columns[key].type):
            return zone_of(self.shown(key, int(self.gaps(key).argmin())))
        return getattr(kind, "tz", None)

    def spellings(self, key: str) -> list[str]:
        """Each distinct text, with any spaces around it."""
        cells = self.sheet.columns[key]
        return cells.drop_null().unique().to_pylist() if pa.types.is_string(cells.type) else []

    def dates_or_none(
        self, key: str, known: str | None = None, zone: str | None = None
    ) -> tuple[Array, str] | None:
        """Seconds, with NaN for a gap, and their format. `known` is the one to try first."""
        cells = self.sheet.columns[key]
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return seconds_of(cells.to_pandas(), ISO, zone), ISO
        if not pa.types.is_string(cells.type) or (gaps := self.gaps(key)).all():
            return None
        if not (forms := formats_of(self.shown(key, int(gaps.argmin())))):
            return None
        codes, words = self.words(key)
        read = {form: seconds_of(words, form, zone)[codes] for form in forms}
        best = max(read, key=lambda form: (np.isfinite(read[form]).sum(), form == known))
        if not known and np.isfinite(read[best]).sum() <= (~gaps).sum() / 2:
            return None
        fix = f"If these are names, say env.categories=[{self.sheet.names[key]}]."
        self.require(np.isfinite(read[best]) | gaps, key, "a date like the others", fix)
        for seconds in read.values() if best != known else ():
            if (
                np.isfinite(seconds[~gaps]).all()
                and (either := ~gaps & (seconds != read[best])).any()
            ):
                raise InputError(
                    f"{self.sheet.place(int(either.argmax()), key)}: "
                    f"'{self.shown(key, either.argmax())}' may have the day or the month first, "
                    "and no other cell tells. Write dates as 2024-01-31, or add the column to "
                    "env.ignore."
                )
        return read[best], best

    def words(self, key: str) -> tuple[Array, list[str]]:
        """Each cell's position among the distinct texts, and those texts. A gap is empty."""
        text = pc.if_else(blank(self.sheet.columns[key]), "", self._text(key))
        encoded = text.dictionary_encode().combine_chunks()
        return np.asarray(encoded.indices), list(map(from_text, encoded.dictionary.to_pylist()))

    def flags(self, key: str) -> Array:
        values = self._parsed(key)
        if not np.isin(values, (0, 1)).all():
            codes, words = self._encoded(key)
            known = [FLAGS.get(folded(word), np.nan) for word in words.to_pylist()]
            values = np.where(np.isnan(values), np.array(known)[codes], values)
        self.require(np.isin(values, (0, 1)), key, "true or false")
        return values == 1

    def numbers_or_none(self, key: str, fix: str, observed: bool = True) -> Array | None:
        """None for a column of words. One that is mostly numbers must be all numbers.

        An `observed` column may be yes and no, and may have gaps, which become NaN.
        """
        values = self._parsed(key, observed)
        finite = np.isfinite(values)
        if finite.all() or (excused := finite | (observed & self.gaps(key))).all():
            return values
        counted = self._text(key).filter(~finite).value_counts().flatten()
        others = dict(zip(*(column.to_pylist() for column in counted), strict=True))
        words = {word: n for word, n in others.items() if word and folded(word) not in MISSING}
        plain = sum(n for word, n in words.items() if not _FORMATTED.fullmatch(word))
        if plain <= (len(values) if plain < sum(words.values()) else plain + finite.sum()) / 2:
            self.require(excused, key, "a plain number", fix)
        return None

    def labels(self, key: str) -> tuple[Array, tuple[str, ...]]:
        """Each cell's position among the labels. Spellings that fold alike are one label."""
        codes, written = self.words(key)
        usual: dict[str, str] = {}
        for _, word in sorted(zip(-np.bincount(codes), written, strict=True)):
            usual.setdefault(folded(word), word)
        order = {label: i for i, label in enumerate(sorted(usual, key=lambda w: (natural(w), w)))}
        if merged := sorted({word for word in written if word != usual[folded(word)]}):
            pairs = (f"{word!r} as {usual[folded(word)]!r}" for word in merged)
            self.notes.append(f"Column '{self.sheet.names[key]}' reads {listed(pairs, 5)}.")
        positions = np.array([order[folded(word)] for word in written])
        return positions[codes], tuple(usual[label] for label in order)

    def are_codes(self, key: str) -> bool:
        """Whether some cell is an identifier that reading it as a float would rewrite."""
        kind = self.sheet.columns[key].type
        return not pa.types.is_floating(kind) and bool(_matches(self._text(key), _CODE).any())

    def collide(self, key: str, values: Array) -> bool:
        """Whether reading these as numbers made two identifiers one, as 010 and 10."""
        if not self.are_codes(key):
            return False
        codes, words = self.words(key)
        each = np.empty(len(words))
        each[codes] = values
        whole = _matches(pa.array(words), r"^\d+([eE]\d+)?$")
        return len(np.unique(each[whole])) < int(whole.sum())

    def identities(self, key: str) -> Array:
        """Numbers that tell the cells apart, and sort them alike whatever the order of rows."""
        cells = self.sheet.columns[key]
        if pa.types.is_integer(cells.type) and not cells.null_count:
            return np.asarray(cells)
        codes, words = self._encoded(key)
        with suppress(pa.ArrowException):
            if len(np.unique(numbers := np.asarray(words.cast(pa.int64())))) == len(words):
                return numbers[codes]
        with suppress(InputError):
            values = self._parsed(key)
            if np.isfinite(values).all() and len(np.unique(values)) == len(words):
                return values
        return np.asarray(pc.rank(words))[codes]

    def shown(self, key: str, index: int) -> str:
        return str(self.sheet.columns[key][int(index)].as_py()).strip()[:60]

    def require(self, good: Array, key: str, wanted: str, fix: str = "") -> None:
        if good.all():
            return
        first, count = int(good.argmin()), np.count_nonzero(~good)
        empty = blank(self.sheet.columns[key].slice(first, 1))[0]
        found = "the cell is empty" if empty else f"'{self.shown(key, first)}' is not {wanted}"
        more = f" ({count - 1:,} more like it)" if count > 1 else ""
        if key in self.outcomes and self.gaps(key)[first]:
            empty, fix = False, "To leave out all such episodes, set env.incomplete=drop."
        raise InputError(
            f"{self.sheet.place(first, key)}: {found}{more}. "
            f"Correct it, or remove its episode. {'' if empty else fix}".strip()
        )

    def _text(self, key: str) -> Any:
        if pa.types.is_floating((cells := self.sheet.columns[key]).type):
            with suppress(pa.ArrowException):  # a gap makes pandas hold whole codes as floats
                cells = pc.if_else(blank(cells), None, cells).cast(pa.int64())
        try:
            return pc.utf8_trim_whitespace(cells.cast(pa.string()))
        except pa.ArrowException:
            raise InputError(
                f"Column '{self.sheet.names[key]}' holds {self.sheet.columns[key].type}, not "
                "numbers or names. Leave it out with env.ignore=[...]."
            ) from None

    def _encoded(self, key: str) -> tuple[Array, Any]:
        self.require(~blank(self.sheet.columns[key]), key, "filled")
        text = pc.replace_substring(self._text(key), NO_BREAK_SPACE, " ")
        encoded = text.dictionary_encode().combine_chunks()
        return np.asarray(encoded.indices), encoded.dictionary

    def _parsed(self, key: str, flags: bool = True) -> Array:
        """NaN where a cell is not a number. With `flags`, a column of yes and no is 1 and 0."""
        cells = self.sheet.columns[key]
        is_text = pa.types.is_string(cells.type)
        dotted = not is_text or self.decimal == "point"
        if dotted or (self.sheet.delimiter == "," and not self.decimal) or self.mark == ".":
            filled = pc.if_else(pc.equal(cells, ""), None, cells) if is_text else cells
            with suppress(pa.ArrowException):
                return np.asarray(filled.cast(pa.float64(), safe=False))
        text = self._text(key)
        if pc.count_distinct(text.slice(0, 10_000)).as_py() > FEW_WORDS:
            return self._from_words(text, key, None)
        encoded = pc.fill_null(text, "").dictionary_encode().combine_chunks()
        codes = np.asarray(encoded.indices)
        values = self._from_words(encoded.dictionary, key, codes)
        return (_with_flags(values, encoded.dictionary) if flags else values)[codes]

    def _from_words(self, words: Any, key: str, codes: Array | None) -> Array:
        mark, words, self.marks[key] = self.mark or ".", _as_usually_written(words), self.mark
        valid = _matches(words, number_pattern(mark))
        unclear = ",." if self.sheet.delimiter == ";" else ","
        if not self.mark and (either := valid & _matches(words, f"[{unclear}]")).any():
            first = int((either if codes is None else either[codes]).argmax())
            raise InputError(
                f"{self.sheet.place(first, key)}: '{self.shown(key, first)}' may be a decimal or "
                "thousands, and no other cell tells. Set env.decimal=comma or env.decimal=point."
            )
        digits = words.filter(valid)
        if _matches(digits, f"[{group_marks(mark)}+−]").any():
            digits = pc.replace_substring_regex(digits, f"[{group_marks(mark)}+]", "")
            digits = pc.replace_substring(digits, "−", "-")
        values = np.full(len(words), np.nan)
        values[valid] = np.asarray(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
        return values

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark of most cells that can be read in only one way, if there are any."""
        if self.decimal:
            return MARKS[self.decimal]
        texts = [cells for cells in self.sheet.columns.values() if pa.types.is_string(cells.type)]
        for rows in 1000, None:
            votes: Counter[str] = Counter()
            for cells in texts:
                some = _as_usually_written(pc.utf8_trim_whitespace(cells.slice(0, rows)))
                point, comma = (_matches(some, number_pattern(mark)) for mark in ".,")
                votes += Counter({".": (point & ~comma).sum(), ",": (comma & ~point).sum()})
            if votes:
                return votes.most_common(1)[0][0]
        return None


def _with_flags(values: Array, words: Any) -> Array:
    """A lone "f" or "n" among other words is a name, and among measurements a slip."""
    unread = np.isnan(values)
    spelt = [folded(word) for word in words.filter(unread).to_pylist()]
    if np.isin(values[~unread], (0, 1)).all() and set(spelt) <= {*FLAGS, *MISSING}:
        values[unread] = [FLAGS.get(word, np.nan) for word in spelt]
    return values
