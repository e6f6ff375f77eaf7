import itertools
import json
import pickle
import sys
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from gcrun import DataType, GCError, GCWarning, testing
from gcrun.testing import Dataset, combine, concat, dataset_names, fill, load_dataset, make

COLUMNS = {"m": int, "n": int, "alpha": float}


def test_make_takes_a_value_a_list_or_a_half_open_range():
    assert list(make("type", "f32")) == [("f32",)]
    assert list(make("n", [1, 8])) == [(1,), (8,)]
    assert list(make("n", 1, 8, 3)) == [(1,), (4,), (7,)]


def test_combine_zip_and_concat():
    a, b = make("a", [1, 2]), make("b", [3, 4, 5])
    assert list(combine(a, b))[:4] == [(1, 3), (1, 4), (1, 5), (2, 3)]
    assert list(testing.zip(a, b)) == [(1, 3), (2, 4)]
    assert concat(a * b, b * a)[-1] == (2, 5)
    with pytest.raises(GCError, match="columns differ"):
        a + b
    with pytest.raises(GCError, match="different names"):
        a * a


def test_a_row_goes_by_name_and_reads_well():
    (row,) = make("shape", [(3, 4)]) * make("type", DataType.F16) * make("op", np.add)
    assert repr(row) == "shape=3x4:type=f16:op=add"
    assert row.shape == row["shape"] == row[0] == dict(row)["shape"] == (3, 4)
    assert repr(pickle.loads(pickle.dumps(row))) == repr(row)


def test_modes_select_as_in_acl():
    modes = ("precommit", "nightly", "all", "disabled")
    rows = concat(*(make("mark", mode).with_mode(mode) for mode in modes)) * make("n", 1)
    assert {mode: [row.mark for row in rows.select(mode)] for mode in modes} == {
        "precommit": ["precommit", "all"],
        "nightly": ["nightly", "all"],
        "all": ["precommit", "nightly", "all"],
        "disabled": ["disabled"],
    }


def test_named_sets_are_in_numpy_order():
    assert all(len(load_dataset(name)) for name in dataset_names())
    assert load_dataset("SmallShapes")[2].shape == (7, 13, 27)
    assert load_dataset("small_gemm")[0] == (13, 33, 21, 1, 0)
    assert (
        len(load_dataset("InterleaveBlocked") + load_dataset("InterleaveBlockedTransposed")) == 454
    )
    for row in load_dataset("SmallBatchedMatMul"):
        assert (np.zeros(row.a) @ np.zeros(row.b)).shape == row.dst
    with pytest.raises(GCError, match="Did you mean 'AlexNetGEMM'"):
        load_dataset("alexnetgem")


@pytest.mark.parametrize(
    "data",
    [
        b"m,n,alpha\n8,1024,0.5\n3,4,1\n",
        b"\xef\xbb\xbfM;N;Alpha\r\n8;1024;0,5\r\n;;\r\n\r\n3;4;1\r\n",
        b"Layers of our net, June\n\n,m, n ,alpha,\n,8,1024.0,5e-1,\n,3,4,1,",
        b'sep=;\nGr\xf6\xdfen;;\nalpha;n;m\n"0,5";1 024;8\n1;4;3\n',
        "m\tn\talpha\r8\t1024\t0.5\r3\t4\t1\r".encode("utf-16"),
        b"```csv\nm,n,alpha\n8,1024,0.5\n3,4,1\n```\n",
        b'{"version": 1.0, "rows": [{"m":8, "n":1024, "alpha":0.5}, {"m":3, "n":4, "alpha":1}]}',
        b'[{"m": 8, "N": 1024, "alpha": 0.5}, {"n": 4, "m": 3, "alpha": 1}]',
        b'{"version": 1, "rows": [{"m":8, "n":1024, "alpha":0.5}, {"m":3, "n":4, "alpha":1}]}',
    ],
)
@pytest.mark.parametrize("columns", [None, COLUMNS])
def test_files_as_people_save_them(tmp_path, data, columns):
    (tmp_path / "set").write_bytes(data)
    rows = load_dataset(tmp_path / "set", columns=columns)
    assert [dict(row) for row in rows] == [
        {"m": 8, "n": 1024, "alpha": 0.5},
        {"m": 3, "n": 4, "alpha": 1},
    ]


def test_shapes_modes_and_defaults(tmp_path):
    (tmp_path / "set.csv").write_text("Shape,In place,Mode\n3x4,TRUE,\n2 X 5,,Nightly\n")
    columns = {"shape": tuple, "in_place": bool}
    rows = load_dataset(tmp_path / "set.csv", columns=columns, defaults={"in_place": False})
    assert list(rows.select("precommit")) == [((3, 4), True)]
    assert list(rows.select("nightly")) == [((2, 5), False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\nm,n,alpha\n1,2,3\n\n1,two,3\n", "row 5: n is 'two', which is not a whole number"),
        ("m,n,alpha\n1,2.5,3\n", "row 2: n is 2.5"),
        ("m,n,alpha\n1,,3\n", "row 2: no value for n"),
        ("m,n,alpha\n1,2,0,5\n", "row 2: 4 values under 3 columns"),
        ("m;n;alpha\n1.024;2;3\n", "row 2: 1.024 could be 1024"),
        ("m,n,N,alpha\n1,2,3,4\n", "row 1: the column n appears twice"),
        ("m,n,alpha,mode\n1,2,3,weekly\n", "row 2: 'weekly' is not a mode"),
        ("1,2,3\n", "no header row with the columns m, n, alpha"),
        ("m,n,alpha\n", "has no rows"),
        ('[{"m": 1, "n": 2, "alpha": 3}, {"m": 1}]', "row 2: no value for n"),
        ('[{"m": 1},\n]', "not valid JSON"),
        ('{"version": 2, "rows": []}', "upgrade gcrun"),
        ('m,n,alpha,note\n1,2,3,"open\n4,5,6,b\n', "row 2: a quote is never closed"),
        ('m,n,alpha,note\n1,2,3,"open\n4,5,6,"b"\n', "row 2: a quote is never closed"),
        ('m,n,alpha,note\n1,2,3,"open\n4,5,6,b"\n', "row 2: .* a later row"),
        ('m,n,alpha,note\n1,2,3,a\n4,5,6,"', "row 3: a quote is never closed"),
        ('"Title\nm,n,alpha\n1,2,3\n', "row 1: a quote is never closed"),
        ('m,n,alpha\n"1"2,3,4\n', "row 2: .*text follows"),
        ("m,n,alpha\n10\xb2,2,3\n", "row 2: m is '10\xb2'"),
        ("m,n,alpha\n1.23457E+17,2,3\n", "row 2: m is 1.23457e"),
        ("m,n,alpha\n1,2,1e999\n", "row 2: 1e999 is outside"),
        ("m,n,alpha\n1,2,TRUE\n", "row 2: alpha is True"),
        ("m,n,alpha\n0x10,2,3\n", "hexadecimal or a shape"),
        ('[{"m": 1, "m": 2, "n": 2, "alpha": 3}]', "'m' appears twice"),
        ('[{"m": 1, "M": 2, "n": 2, "alpha": 3}]', "row 1: the key 'm' appears twice"),
        ('[{"m": 1, "n": 2, "alpha": 1e-999}]', "outside the range"),
        ('{"rows": [{"m": 1}], "axes": {"m": [2]}}', "both"),
        ("PK\x03\x04\0", "not a text file"),
    ],
)
def test_a_wrong_file_is_named_by_row(tmp_path, text, message):
    (tmp_path / "set.csv").write_text(text, "utf-8")
    with pytest.raises(GCError, match=message):
        load_dataset(tmp_path / "set.csv", columns=COLUMNS)


def test_other_columns_and_a_total_are_left_out(tmp_path):
    (tmp_path / "set.csv").write_text('layer,m,cost\n007,8,"1,024"\nTotal,8,"1,024"\n')
    rows = load_dataset(tmp_path / "set.csv", columns={"layer": str, "m": int})
    assert (list(rows), rows.unused_columns) == ([("007", 8)], ("cost",))


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "set").write_bytes(text if isinstance(text, bytes) else text.encode())
        return [dict(row) for row in load_dataset(tmp_path / "set", **options)]

    return load


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("#,M\n1,16\n#,64\n", [{"#": 1, "m": 16}, {"#": "#", "m": 64}]),
        ("# made by hand\n# m,n\n1,2\n", [{"m": 1, "n": 2}]),
        ('# a,b\nm,n\n# 3,"4\n#note\n1,2\n', [{"m": 1, "n": 2}]),
        (
            'm,note\n1,"a, b\n""c""" \n2,5"\n',
            [{"m": 1, "note": 'a, b\n"c"'}, {"m": 2, "note": '5"'}],
        ),
        ('note,m,n\n"a\nb",1,2\n', [{"note": "a\nb", "m": 1, "n": 2}]),
        ("name,x\n\xb5m\xb2,\uff11\n", [{"name": "\xb5m\xb2", "x": 1}]),
        ("x;y\n1.234,5;1,234.5\n", [{"x": 1234.5, "y": 1234.5}]),
        ("name\nsep=a\n", [{"name": "sep=a"}]),
        ("name\ncaf\xe9\n".encode("utf-32"), [{"name": "caf\xe9"}]),
        (
            b"name\n" + (b"a" * 99_999 + b"\n") * 3 + b"\x80",
            [{"name": "a" * 99_999}] * 3 + [{"name": "\u20ac"}],
        ),
    ],
    ids=range(10),
)
def test_every_row_column_and_character_is_kept(load, text, rows):
    assert load(text) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3,4\nm,n\n1,2\n", "row 1 is left out"),
        (",m,n\n0,1,2\n", "column 1 is left out"),
        ("m,n\n1,2\n3", "row 3: 1 values under 2 columns"),
        ('{"rows": [{"m": 1, "n": 2}], "more": [{"m": 3}]}', '"more" is left out'),
    ],
)
def test_what_is_left_out_or_filled_in_is_named(load, text, message):
    with pytest.warns(GCWarning, match=message):
        assert load(text)[0] == {"m": 1, "n": 2}


def test_a_value_must_fit_its_type(load):
    assert load(f"x\n{2**63 + 1}", columns={"x": int}) == [{"x": 2**63 + 1}]
    for kind, text in ((np.uint8, "300.0"), (np.int32, "2.5"), (np.float16, "1e6"), (tuple, "ab")):
        with pytest.raises(GCError, match=f"not a valid {kind.__name__}"):
            load(f"x\n{text}", columns={"x": kind})
    with pytest.raises(GCError, match="row 2: 3 values under 2 columns"):
        load("m,alpha\n1,0,5\n2,0,25\n")
    with pytest.raises(GCError, match="byte 7; save it as UTF-8"):
        load(b"name\nab\x81 cd\n")


def test_too_many_rows_are_refused_however_they_are_described(load, monkeypatch):
    wide = make("a", 0, 1001), make("b", 0, 1000)
    for describe in (
        lambda: make("n", 0, 10**30),
        lambda: make("n", np.broadcast_to(0, 10**12)),
        lambda: combine(*wide),
        lambda: concat(*wide[:1] * 1000),
        lambda: load(json.dumps({"axes": {name: list(range(2200)) for name in "mnk"}})),
    ):
        with pytest.raises(GCError, match="limit of 1,000,000 rows"):
            describe()
    with pytest.raises(GCError, match="limit of 10,000,000 values"):
        load(",".join(f"c{i}" for i in range(4000)) + "\n1" * 2501)
    monkeypatch.setattr(sys.modules[Dataset.__module__], "MAX_ROWS", 2)
    for describe in (
        lambda: make("n", itertools.count()),
        lambda: load("n\n1\n2\n3"),
        lambda: load('[{"n": 1}, {"n": 2}, {"n": 3}]'),
    ):
        with pytest.raises(GCError, match="limit of 2 rows"):
            describe()


def test_rows_must_fill_the_columns():
    with pytest.raises(GCError, match="row 2 has 1 values"):
        Dataset(["a", "b"], [(1, 2), (3,)])


@pytest.mark.parametrize("kind", [kind for kind in DataType if kind is not DataType.STRUCT])
def test_fills_are_seeded_and_span_their_range(kind):
    values = fill((50, 40), kind, seed=3)
    assert (values.shape, values.dtype) == ((50, 40), kind.dtype)
    assert np.array_equal(values, fill((50, 40), kind, seed=3))
    assert not np.array_equal(values, fill((50, 40), kind, seed=4))
    top = 1 if kind.is_float else np.iinfo(kind.dtype).max
    assert 0.9 * top < values.max() <= top


def test_fills_keep_to_their_ends():
    assert set(fill(99, "s8", low=-1, high=1)) == {-1, 0, 1}
    assert np.isfinite(fill(99, low=-3e38, high=3e38)).all()
    with pytest.raises(GCError, match="not a range of u8"):
        fill(1, "u8", high=256)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,m\n# 1 conv,1\nb,4\n", "row 2 is left out as a comment"),
        ("name,m,note\nb,4,\ntotal,1,\n", "row 3 is left out as a total"),
        ("name,kind\nb,conv\ntotal,sum\n", "row 3 is left out as a total"),
        ("#name,kind\nb,conv\nc,relu\n", "row 1 is left out"),
    ],
)
def test_a_row_that_may_be_data_is_not_dropped_in_silence(tmp_path, text, message):
    (tmp_path / "set.csv").write_text(text)
    with pytest.warns(GCWarning, match=message):
        assert len(load_dataset(tmp_path / "set.csv")) == 1


@pytest.mark.parametrize("top", ["#sizes, by hand\nm,n", "// a, b\n#c,d\nm,n", "#m,n"])
def test_a_comment_with_commas_is_not_the_header(tmp_path, top):
    (tmp_path / "set.csv").write_text(f"{top}\n1,2\n")
    assert [dict(row) for row in load_dataset(tmp_path / "set.csv")] == [{"m": 1, "n": 2}]


@pytest.mark.parametrize(
    ("text", "convert", "value"),
    [
        ('[{"s": "007"}]', lambda given: given, "007"),
        ('[{"s": "007"}]', int, 7),
        ('[{"s": "1.10"}]', Decimal, Decimal("1.10")),
        ('[{"s": 0.1}]', Fraction, Fraction(1, 10)),
        ("s\n0.1", Fraction, Fraction(1, 10)),
        ("s\n007", Path, Path("007")),
        ("s\n9007199254740993.0", int, 2**53 + 1),
        ("s\n1.00000000000000000001", int, None),
        ('[{"s": 9007199254740993.0}]', int, None),
    ],
)
def test_a_value_keeps_all_its_digits(tmp_path, text, convert, value):
    (tmp_path / "set").write_text(text)
    if value is None:
        with pytest.raises(GCError, match="not a whole number"):
            load_dataset(tmp_path / "set", columns={"s": convert})
    else:
        (row,) = load_dataset(tmp_path / "set", columns={"s": convert})
        assert repr(row["s"]) == repr(value)
