"""Reads a user's file of labels. docs/samplers.md lists the forms that it may take."""

import csv
import io
import json
import math
import re
import stringprep
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from typing import Any

import chardet

Label = int | str
Row = tuple[int, list[str]]  # The number of its first line, and its cells.
Cell = tuple[int, str]  # The same line, and its text.

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SEPARATORS = "\t;,|"
_UNSPLIT = "\ufeff"  # As a separator it makes each row one cell, because _tidy removes it.
_USUAL_HEADERS = re.compile(r"labels?|class(es)?|targets?|category|group|y", re.I)
_MISSING = re.compile(r"nan|na|n/a|<na>|null|none|-|\?|#.*", re.I | re.S)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.I)
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\0-\x1f\x7f-\x9f]")  # The first is a terminal's colour.
# Narrower than float(), to which the labels 1_1 and 11 are one.
_NUMBER = re.compile(r"(-?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf))(?:,00?)?", re.I | re.A)


class LabelError(Exception):
    """The message names the cause, and reads on from "cannot read labels from FILE: "."""


def read_labels(data: bytes, column: str) -> list[Label]:
    """A label for each sample: a 64-bit integer, or else a string.

    `data` is a text, CSV, JSON or .npy file. `column` is a name, a position from 1, or empty.
    """
    try:
        if data.startswith(b"\x93NUMPY"):
            labels = [_label(*each) for each in enumerate(_read_npy(data))]
        else:
            text, column = _text(data), _tidy(column).strip()
            labels = (_read_json if re.match(r"\s*[\[{]", text) else _read_table)(text, column)
    except json.JSONDecodeError as error:
        raise LabelError(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (ValueError, RecursionError, csv.Error) as error:
        raise LabelError(error) from None
    if not labels:
        raise LabelError("it holds no labels")
    _refuse_two_spellings(labels)
    return labels


def _refuse_two_spellings(labels: list[Label]) -> None:
    """Unicode's compatible forms may be one class, as two kinds of µ are, or two, as x² and x2."""
    seen: dict[str, Label] = {}
    for label in dict.fromkeys(labels):
        plain = unicodedata.normalize("NFKC", _CONTROLS.sub("", str(label)))
        if (other := seen.setdefault(plain.replace("\N{MINUS SIGN}", "-"), label)) != label:
            raise LabelError(
                f"the labels at index {labels.index(other)} and {labels.index(label)}, "
                f"{other!a:.60} and {label!a:.60}, are two spellings of the same text. If they are "
                "one class, spell them alike; if they are two, rename one"
            )


def _text(data: bytes) -> str:
    """A code fence, and comments above the data, become blank lines, so no line's number moves."""
    # charset_normalizer will not do here: it takes some short, repetitive UTF-8 for UTF-16.
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    if not found["encoding"] or "\0" in (text := _tidy(data.decode(found["encoding"]))):
        raise LabelError(
            "it holds NUL or control bytes, as .xlsx, .npz, .pt, Parquet, pickle and gzip files "
            "do; save the labels as text, CSV, JSON or .npy"
        )
    text = re.sub(r"(?m)^```.*", "", text)
    return re.sub(r"\A(\s*// .*)+", lambda top: "\n" * top[0].count("\n"), text)


def _tidy(text: str) -> str:
    """The text as it looks: with one kind of space and of accent, and nothing invisible."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    for character in () if text.isascii() else set(text):
        if character.isspace() and not character.isascii():
            text = text.replace(character, " ")
        elif _is_invisible(character):
            text = text.replace(character, "")
    return unicodedata.normalize("NFC", text)


def _is_invisible(character: str) -> bool:
    """Tags are format characters too, but they tell the flags of regions apart."""
    is_format = unicodedata.category(character) == "Cf" and not stringprep.in_table_c9(character)
    return is_format or stringprep.in_table_b1(character)


@lru_cache(1 << 16)
def _words(label: str) -> str:
    """Exports of fixed width pad a label with spaces or NULs."""
    return " ".join(_tidy(label).rstrip("\0").split())


def _choose(wanted: str, names: Iterable[str]) -> LabelError:
    """For a --column that is needed, or that is not among the names."""
    names = [name[:60] for name in names]
    nearest = get_close_matches(wanted, names, n=1, cutoff=0)
    problem = f"it has no column '{wanted}'" if wanted else "it has several columns"
    advice = f"did you mean '{nearest[0]}'? Choose" if wanted and nearest else "choose"
    return LabelError(f"{problem}; {advice} one with --column: {', '.join(names[:30])}")


def _from_number(number: float) -> Label:
    """An integer if the number is whole and exact in 64 bits, or else its text."""
    if isinstance(number, int):
        return int(number) if -(2**63) <= number < 2**63 else str(number)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else str(number)


def _label(index: int, value: Any) -> Label:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        label = _words(value.encode().decode())  # Raises for a code that is no character.
        if not label:
            raise LabelError(f"the label at index {index} is missing ({value!a:.60})")
        return label
    if isinstance(value, int) or (isinstance(value, float) and not math.isnan(value)):
        return _from_number(value)
    raise LabelError(f"the label at index {index} is {json.dumps(value):.60}, not a number or text")


def _read_npy(data: bytes) -> list[Any]:
    import numpy

    try:
        array = numpy.load(io.BytesIO(data), allow_pickle=False)
        values: list[Any] = array.ravel().tolist() if array.itemsize else []
    except Exception as error:  # A damaged header raises whatever Python's own parser does.
        advice = "; save labels.astype(str)" if b"'|O'" in data[:128] else ""
        raise LabelError(f"NumPy cannot load it: {error}{advice}") from None
    if not (array.dtype.kind in "SU" or numpy.can_cast(array.dtype, float)):
        raise LabelError(f"its dtype is '{array.dtype}': not a number or a string")
    if array.size not in array.shape:
        raise LabelError(f"its shape is {array.shape}, and labels have one dimension")
    return values


def _read_json(text: str, key: str) -> list[Label]:
    # Objects on lines of their own become a list, in which the lines keep their numbers.
    records, joins = re.subn(r"\}(?=[ \t]*\n\s*\{)", "},", text)
    document = json.loads(f"[{records}]" if joins and text.lstrip()[0] == "{" else text)
    if isinstance(document, dict):
        document, key = _member(document, key), ""
    if not isinstance(document, list):
        raise LabelError(f"expected a list of labels, not {json.dumps(document):.60}")
    values = (_member(item, key) if isinstance(item, dict) else item for item in document)
    return [_label(*each) for each in enumerate(values)]


def _member(record: dict[str, Any], key: str) -> Any:
    if key in record:
        return record[key]
    for name, value in record.items():
        if _tidy(name).strip() == key:
            return value
    if key or len(record) > 1:
        raise _choose(key, record)
    return next(iter(record.values()), record)


def _rows(text: str, separator: str, check_quotes: bool = False) -> Iterator[Row]:
    """The rows that are not empty, each trimmed and without the empty cells at its end."""
    csv.field_size_limit(2**31 - 1)  # Another column may hold whole documents.
    # The blank line that is added here is the last row, unless an open quote takes it in.
    text = (text.replace("\t", " ") if separator == " " else text) + "\n\n"
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line, end = 1, text.count("\n")
    for row in reader:
        if check_quotes and row and reader.line_num == end:
            raise LabelError(f"line {line}: a quote is never closed")
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells
        line = reader.line_num + 1


def _top_rows(text: str, separator: str) -> list[Row]:
    """Where the header and the separator are looked for."""
    return list(islice(_rows(text[: 1 << 20], separator), 50))


def _separator(text: str, candidates: str) -> str:
    """The first that splits most of the top rows. csv.Sniffer gives up on a title above them."""
    for separator in candidates:
        rows = _top_rows(text, separator)
        if 2 * sum(len(cells) > 1 for _, cells in rows) > len(rows):
            return separator
    return _UNSPLIT


def _filled(row: Row) -> int:
    """A title may hold a column's name too, but the header has more cells."""
    return sum(map(bool, row[1]))


def _column(text: str, separator: str, index: int, header: Row = (0, [])) -> list[Cell]:
    (top, names), column, last = header, list[Cell](), list[str]()
    for line, cells in _rows(text, separator, check_quotes=True):
        # Files that were joined repeat the header.
        if line <= top or cells == names or (not column and cells[0].startswith("# ")):
            continue
        if top and len(cells) > len(names):
            raise LabelError(
                f"line {line} has {len(cells)} cells, but the header on line {top} has "
                f"{len(names)}; put quotes around a cell that holds the separator"
            )
        if index >= len(cells) or not cells[index]:
            raise LabelError(
                f"line {line} has no label in column {index + 1}; "
                "if it is a title, units or totals, remove it"
            )
        column.append((line, _words(cells[index])))
        last = cells
    if index and last and _TOTAL.fullmatch(last[0]) and _number(last[index]):
        raise LabelError(
            f"line {column[-1][0]} begins with '{last[0]}'; if it holds totals, remove it, "
            "and if it is a sample, move it up"
        )
    return column


def _find_column(text: str, name: str) -> list[Cell]:
    def places(cells: list[str]) -> list[int]:
        return [i for i, c in enumerate(cells) if c.lower() in (name.lower(), f"# {name.lower()}")]

    def headers(separators: str) -> list[tuple[str, Row]]:
        return [(s, row) for s in separators for row in _top_rows(text, s) if places(row[1])]

    separator, or_space = _separator(text, _SEPARATORS), _separator(text, _SEPARATORS + " ")
    if re.fullmatch("[0-9]+", name):
        if int(name) == 0:
            raise LabelError("columns are counted from 1")
        return _below_heading(_column(text, or_space, int(name) - 1))
    if not name and len(list(islice(_rows(text, _UNSPLIT), 2))) == 1:
        return _below_heading([(line, c) for line, cells in _rows(text, or_space) for c in cells])
    if not name and separator == _UNSPLIT:
        return _below_heading(_column(text, _UNSPLIT, 0))
    if not (found := name and (headers(_UNSPLIT + _SEPARATORS) or headers(" "))):
        raise _choose(name, max(_top_rows(text, separator), key=_filled, default=(0, []))[1])
    separator, (line, names) = max(found, key=lambda each: _filled(each[1]))
    index, *others = [names.index(name)] if names.count(name) == 1 else places(names)
    if others:
        raise LabelError(
            f"line {line} has several columns named '{name}'; give --column a position, from 1"
        )
    return _column(text, separator, index, (line, names))


def _below_heading(column: list[Cell]) -> list[Cell]:
    """With no name to look for, a title or header shows only as a label that never comes again."""
    cells = [cell for _, cell in column]
    counts = Counter(cells)
    first = next((i for i, c in enumerate(cells) if counts[c] > 1 or _number(c)), 0)
    for index, cell in enumerate(cells[:first]):
        if _USUAL_HEADERS.fullmatch(cell):
            return column[index + 1 :]
    if first == 0 or all(map(_number, set(cells[first:]))):
        return column[first:]
    raise LabelError(
        f"line {column[0][0]}: '{cells[0]:.60}' comes only once. If it is a header, name it with "
        "--column; if it is a title, remove it; if it is a label, put the header 'label' above it"
    )


def _number(cell: str) -> re.Match[str] | None:
    """Full-width digits and a typeset minus count too. Raised and circled digits do not."""
    if not cell.isascii():
        cell = "".join(
            unicodedata.normalize("NFKC", c) if unicodedata.east_asian_width(c) == "F" else c
            for c in cell.replace("\N{MINUS SIGN}", "-")
        )
    return _NUMBER.fullmatch(cell)


def _whole_number(cell: str) -> int | None:
    """3, 3.0, 3,0 and 3e0 are one label."""
    if not (number := _number(cell)):
        return None
    label = _from_number((int if re.fullmatch(r"-?\d{1,19}", number[1]) else float)(number[1]))
    return label if isinstance(label, int) else None


def _read_table(text: str, name: str) -> list[Label]:
    """Integers if all the labels are whole numbers, and otherwise the text as it stands."""
    column = _find_column(text, name) if text.strip(_SEPARATORS + ' \n"') else []
    numbers = {cell: _whole_number(cell) for cell in {cell for _, cell in column}}
    if any(number is None and not _MISSING.fullmatch(cell) for cell, number in numbers.items()):
        return [cell for _, cell in column]
    # Among numbers that are written with no point, 1.000 may be a thousand.
    has_plain = any(cell.lstrip("-").isdecimal() for cell in numbers)
    unclear = {cell for cell in numbers if has_plain and re.fullmatch(r"-?[1-9]\d?\d?\.000", cell)}
    labels: list[Label] = []
    for line, cell in column:
        if (number := numbers[cell]) is None:
            raise LabelError(f"line {line}: the label is missing ('{cell:.60}')")
        if cell in unclear:
            raise LabelError(
                f"line {line}: '{cell}' may be {number} or {number}000; write it without the point"
            )
        labels.append(number)
    return labels
