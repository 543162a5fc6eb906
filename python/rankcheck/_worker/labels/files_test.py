import gzip
import io
import json
import pickle
import random
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SOURCE = str(Path(__file__).with_name("files.py"))
MODULE = runpy.run_path(SOURCE)
LabelError = MODULE["LabelError"]


def encoded(content):
    return content.encode() if isinstance(content, str) else content


def read(content, column=""):
    return MODULE["read_labels"](encoded(content), column)


def npy(values, dtype=None):
    file = io.BytesIO()
    np.save(file, np.array(values, dtype))
    return file.getvalue()


# Each holds "café", "sea lion" and "café".
WORDS = [
    ("café\nsea lion\ncafé", ""),
    ("\ufeffcafé \r\n\r\n sea lion\r\n  \r\ncafe\u0301\r\n", ""),
    (b"caf\xe9\rsea lion\rcaf\xe9\r", ""),
    ("\ufeffcafé\r\nsea lion\r\ncafé\r\n".encode("utf-16-le"), ""),
    ("café\nsea lion\ncafé\n".encode("utf-16-be"), ""),
    ("My pets\nLabel\ncafé\nsea lion\ncafé\n", ""),
    ("# exported today\ncafé\nsea lion\ncafé\n", ""),
    ("café, sea lion, café\n", ""),
    ("id,label\n1,café\n2,sea lion\n3,café\n", "label"),
    ("id,label\n1,café\n2,sea lion\n3,café\n", "2"),
    ("1\tcafé\n2\tsea lion\n3\tcafé\n", "2"),
    ('id | label\n1 | "café" \n2 | sea lion\n3 | café\n', "label"),
    ("sep=;\nid; Label ;w;\n1; café;0,5;\n;;;\n2;sea lion;1,5;\n3;café;2;\n", "label"),
    ("label,,\n,,\nid,label,x\n1,café,\n2,sea lion,\nid,label,x\n3,café,\n", "label"),
    ("\ufefflabel\ncafé\n\ufefflabel\nsea lion\ncafé\n", "label"),
    ('```csv\n"a","Espèce"\n"x,\n""y""","café"\n2,sea lion\n3,café\n```\n', "ESPE\u0300CE"),
    ('path label\na.jpg  café\nb.jpg "sea lion"\nc.jpg\tcafé \n', "label"),
    ('\ufeff// pets\n["café", " sea lion", "cafe\\u0301"]', ""),
    ('{"n": 3, "y": ["café", "sea lion", "café"]}', "y"),
    ('[{"y": "café", "x": 1}, {"y": "sea lion"}, {"y": "café"}]', "y"),
    ('{"y": "café"}\r\n{"y": "sea lion"}\r\n\r\n{"y": "café"}\r\n', "y"),
    (npy(["café".encode(), b"sea lion", "café".encode()]), ""),
    (npy(["café", "sea lion", "cafe\u0301"], ">U8"), ""),
    ('{"n": 3, "my\\u00a0label": ["café", "sea lion", "café"]}', "my label"),
    (b"caf\xe9\xa0\nsea\xa0lion\ncaf\xe9\n", ""),
    ('id,my\xa0label\n1,café\n2,\xa0"sea lion"\n\u200b\n3,cafe\u200d\u0301\n', "my label"),
    ('\u200b["café\\u0000",\xa0"sea\\tlion", "café"]', ""),
]

# Each holds 1, -2 and 1.
NUMBERS = [
    ("1\n-2\n1\n", ""),
    ("1 -2 1", ""),
    ("Experiment 4\nwhich digit\n1.0\n-2.000000e+00\n1\n", ""),
    ("a;b\nx;1,0\ny;-2,0\nz;1,0\n", "b"),
    ("[true, -2.0, 1]", ""),
    ("\uff11\n\u22122\n\u200e1\xa0\n", ""),
    ("1\xa0-2\u20091", ""),
    ("1.000\n-2.000\n1.000\n", ""),
    (npy([1, -2, 1], "i1"), ""),
    (npy([[1], [-2], [1]], ">i2"), ""),
    (npy([1, -2, 1], "f2"), ""),
    (npy([[1, -2, 1]], "f4"), ""),
]

REFUSED = [
    ("", "", "no labels"),
    ("id,label\n", "label", "no labels"),
    (npy([], "U1"), "", "no labels"),
    ("id,label\n1,a\n2,a\n", "", "several columns; choose one with --column: id, label"),
    ("id,label\n1,a\n", "lable", "did you mean 'label'"),
    ("a,a\n1,2\n", "a", "several columns named 'a'"),
    ("1,a\n", "0", "counted from 1"),
    ("id,label\n1,a\n\n2,\n", "label", "line 4 has no label"),
    ('id,label\n"1\n1",a\n2,\n', "label", "line 4 has no label"),
    ("id,label\n1,a,b\n", "label", "line 2 has 3 cells"),
    ('id,label\n1,"a\n2,b\n', "label", "line 2: a quote is never closed"),
    ("0\n1\nNaN\n1\n", "", "line 3: the label is missing"),
    ("species\ncat\ndog\ncat\ndog\n", "", "line 1: 'species' comes only once"),
    ("// pets\n[0, 1 2]", "", "line 2, column 7"),
    ('{"y": 0}\n{"y": 1}\n{"y" 1}\n', "y", "line 3, column 6"),
    ("id,label\n1,a\n2,\u200b\n", "label", "line 3 has no label"),
    ('["a", "", "a"]', "", "index 1 is missing"),
    (npy(["a", "\xa0"]), "", "index 1 is missing ('\\xa0')"),
    ("path,label\na,1\nb,1\nTotal,2\n", "label", "line 4 begins with 'Total'"),
    ("1\n2\n1.000\n", "", "line 3: '1.000' may be 1 or 1000"),
    (
        "label\nfish\nfish\n\ufb01sh\n",
        "",
        "index 0 and 2, 'fish' and '\\ufb01sh', are two spellings",
    ),
    ('["\xb5m", "\u03bcm"]', "", "two spellings"),
    ('["cat", "\\u001b[32mcat\\u001b[0m"]', "", "two spellings"),
    ('[3, "3"]', "", "3 and '3', are two spellings"),
    ("[0, null]", "", "index 1 is null"),
    ("[[0], [1]]", "", "index 0 is [0]"),
    ('["\\ud800"]', "", "surrogates not allowed"),
    ("[" * 100_000, "", "recursion"),
    ('{"a": [0], "b": [1]}', "", "--column: a, b"),
    ('{"a": [0], "b": [1]}', "bb", "did you mean 'b'"),
    ('{"a": 0}', "", "expected a list"),
    (b"PK\x03\x04", "", ".xlsx"),
    (gzip.compress(b"0\n1\n", mtime=0), "", "gzip"),
    (pickle.dumps(["cat", "dog"] * 9), "", "pickle"),
    (b"abc\0", "", "NUL"),
    (b"cat\n" * 1000 + b"\0", "", "NUL"),
    ("cat\ncat\n".encode("utf-16")[:-1], "", "truncated"),
    (npy([None]), "", "save labels.astype(str)"),
    (npy([1j], "c8"), "", "dtype is 'complex64'"),
    (npy([[0, 1], [2, 3]]), "", "shape is (2, 2)"),
    (npy(0), "", "shape is ()"),
    (npy([0, 1])[:-8], "", "EOF"),
    (npy(["a"])[:-4] + b"\xff" * 4, "", "character"),
    (npy(["ab"])[:-4] + b"\0\0\x11\0", "", "utf-8"),
    (npy([np.nan], "f2"), "", "index 0 is NaN"),
]


def short(value):
    return ascii(value)[:40]


@pytest.mark.parametrize(("content", "column"), WORDS, ids=short)
def test_words_read_the_same_in_every_form(content, column):
    assert read(content, column) == ["café", "sea lion", "café"]


@pytest.mark.parametrize(("content", "column"), NUMBERS, ids=short)
def test_numbers_read_the_same_in_every_form(content, column):
    assert json.dumps(read(content, column)) == "[1, -2, 1]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["a", "é", "€5", "°C", "Größe", "“x”"])
def test_a_very_short_file_keeps_its_letters(label, encoding):
    assert read(label.encode(encoding)) == [label]
    assert read(f"{label}\r\n{label}\r\n".encode(encoding)) == [label, label]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    "labels", [["é", "è"], ["µm", "°C"], ["Ö", "±"], [">50K", "€5"]], ids=short
)
def test_labels_that_look_like_no_language_keep_their_letters(labels, encoding):
    assert read("\n".join(labels * 50).encode(encoding)) == labels * 50


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_last(encoding):
    assert read(("a long label\n" * 30_000 + "café\n").encode(encoding))[-1] == "café"


def test_a_character_beyond_16_bits_is_kept():
    assert read(npy(["🐱"], "U2")) == ["🐱"]
    assert read("\ufeff🐱\n🐱".encode("utf-16-be")) == ["🐱", "🐱"]


SPACES = ["\xa0", "\u202f", "\u2009", "\u3000", "\u2028", "  ", " \xa0"]
INVISIBLE = ["\u200b", "\u200c", "\u200d", "\u2060", "\xad", "\u200e", "\u2066", "\ufe0f", "\ufeff"]


@pytest.mark.parametrize(
    "spelling",
    [f"{c}sea{c}lion{c}" for c in SPACES] + [f"{c}sea li{c}on{c}" for c in INVISIBLE],
    ids=short,
)
def test_labels_that_look_the_same_are_one(spelling):
    labels = [spelling, "sea lion", spelling]
    for content, column in [
        ("\n".join(labels), ""),
        ("id,label\n" + "".join(f"7,{label}\n" for label in labels), "label"),
        (json.dumps(labels), ""),
        (json.dumps(labels, ensure_ascii=False), ""),
        (npy(labels), ""),
        (npy([label.encode() for label in labels]), ""),
    ]:
        assert read(content, column) == ["sea lion"] * 3


def test_labels_that_differ_stay_different():
    flags = [
        "🏴" + "".join(chr(0xE0000 + ord(c)) for c in f"{region}\x7f")
        for region in ("gbeng", "gbsct")
    ]
    labels = [*flags, "sea lion", "sealion", "m²", "m³", "Total"]
    assert read("\n".join(["label", *labels]), "label") == labels
    assert read(npy([b"a\0b", b"a\0c", b"a"])) == ["a\0b", "a\0c", "a"]
    assert read(npy(["a\0b", "a\0c", "a"])) == ["a\0b", "a\0c", "a"]
    assert len(set(read(npy([b"\xe9", b"\xe8", b"e"])))) == 3
    assert read("label\n1_1\n11\nCat\ncat\n", "label") == ["1_1", "11", "Cat", "cat"]
    assert read(f"{2**62}\n{2**62 + 1}\n") == [2**62, 2**62 + 1]
    assert read(f"[{2**64 - 1}, -1, 0.5]") == [str(2**64 - 1), -1, "0.5"]


def test_another_column_may_hold_a_long_document():
    assert read(f'text,label\n"{"word, " * 50_000}",1\nshort,0\n', "label") == [1, 0]


@pytest.mark.parametrize(("content", "column", "cause"), REFUSED, ids=short)
def test_a_refusal_names_the_cause(content, column, cause):
    with pytest.raises(LabelError) as refusal:
        read(content, column)
    assert cause in str(refusal.value)


@pytest.mark.filterwarnings("ignore")  # NumPy's, about damaged headers
def test_a_damaged_file_gives_labels_or_a_label_error():
    files = [(encoded(content), column) for content, column in WORDS + NUMBERS]
    draw, readable = random.Random(1), 0
    for _ in range(5000):
        content, column = draw.choice(files)
        for _ in range(draw.randint(1, 4)):
            other = draw.choice([draw.choice(files)[0], draw.randbytes(1)])
            piece = other[draw.randrange(len(other)) :][: draw.randint(0, 3)]
            at = draw.randint(0, len(content))
            content = content[:at] + piece + content[at + draw.choice([0, 1, 1, 2, 40]) :]
        try:
            labels = read(content, column)
        except LabelError as error:
            assert str(error)
        else:
            assert {type(label) for label in labels} in ({int}, {str}, {int, str})
            assert json.dumps(labels, ensure_ascii=False).encode()  # No lone surrogate.
            readable += 1
    assert readable > 500


def test_reading_text_imports_nothing_heavy():
    script = f"""
import runpy, sys
assert runpy.run_path({SOURCE!r})["read_labels"](b"0 1", "") == [0, 1]
print(*sys.modules)
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "torch", "rankcheck"} & set(imported)
