"""Another spelling of a table gives the same result, or an error that says why not."""

import datetime
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from saved.write_samples import TABLE
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skunc import EnsembleClassifier, EnsembleRegressor, NeuralRegressor
from skunc._data.tables.rows import take_rows
from skunc._data.tables.schema import Schema

N = 90
NAN = np.nan
MANY = np.arange(40) * 1.25


def quick(**parameters):
    network = NeuralRegressor((8,), max_iter=5, recipe="sharp")
    return EnsembleRegressor(network, n_estimators=3, random_state=0, **parameters)


def times(random):
    seconds = random.integers(400 * 86400, size=N)
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(seconds, "s")


COLUMNS = {
    "float": lambda r: r.normal(size=N).round(5),
    "whole": lambda r: r.integers(-5, 500, N),
    "flag": lambda r: r.random(N) < 0.4,
    "answer": lambda r: r.choice(["yes", "no"], N),
    "city": lambda r: r.choice(["Oslo", "São Paulo", "a, b", "None"], N),
    "rooms": lambda r: r.choice(["1", "2", "3", "4+"], N),
    "grade": lambda r: r.choice(["-", "0", "+", "++"], N),
    "shop": lambda r: r.choice([f"s{n}" for n in range(30)], N),
    "declared": lambda r: pd.Categorical(r.choice(["lo", "hi"], N), ["no", "lo", "hi"]),
    "day": lambda r: times(r).normalize(),
    "time": times,
    "zoned": lambda r: times(r).tz_localize("UTC").tz_convert("America/New_York"),
    "empty": lambda r: np.full(N, np.nan),
}


def through(write, read):
    def round_trip(X):
        write(X, file := io.BytesIO())
        return read(io.BytesIO(file.getvalue()))

    return round_trip


def to_csv(X, file):
    X.to_csv(file, index=False)


CONTAINERS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda X: X.astype(object),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "dict": lambda X: X.to_dict("list"),
    "dict of arrow": lambda X: pa.table(X).to_pydict(),
    "csv": through(to_csv, pd.read_csv),
    "csv as text": through(
        to_csv, lambda f: pd.read_csv(f, dtype=str, na_filter=False)
    ),
    "csv by polars": through(to_csv, pl.read_csv),
    "parquet": through(pd.DataFrame.to_parquet, pd.read_parquet),
    "parquet by polars": through(pd.DataFrame.to_parquet, pl.read_parquet),
}


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from([*COLUMNS]), min_size=3, unique=True), st.integers(0, 99)
)
def test_a_random_table_reads_alike_from_every_container(names, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({name: COLUMNS[name](random) for name in names})
    for name in set(names) - {"city"}:  # No file tells its level "None" from a gap.
        if (seed + len(name)) % 2:
            X[name] = X[name].mask(np.arange(N) % 7 == len(name) % 7)
    y = random.normal(size=N)
    model = quick().fit(X, y)
    expected = np.array([model.predict(X), *model.predict_uncertainty(X)])
    cells = Schema.fit(X).read(X).numbers
    for name, convert in CONTAINERS.items():
        other = convert(X)
        found = [model.predict(other), *model.predict_uncertainty(other)]
        assert_allclose(found, expected, 1e-6, err_msg=name)
        # A file's offsets name no zone, so its summer times count an hour earlier.
        is_unnamed = (X.columns == "zoned") & name.startswith("csv")
        late = np.nan_to_num(cells - (own := Schema.fit(other).read(other).numbers))
        summer = is_unnamed * np.isclose(late, 1 / 24) / 24
        assert_allclose(own + summer, cells, err_msg=name)
        for row in random.choice(N, 3):
            for alone in (convert(X[row : row + 1]), take_rows(other, np.array([row]))):
                assert_allclose(model.predict(alone), expected[0, row], err_msg=name)


def read(training, later=None):
    schema = Schema.fit({"x": training})
    numbers, error = schema.read({"x": training if later is None else later})
    if error is not None:
        raise error
    return numbers[:, 0]


def days(*dates):
    return (pd.to_datetime(dates, format="ISO8601") - pd.Timestamp(0)) / pd.Timedelta(
        days=1
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12.5%", "7 %", "0"], [12.5, 7, 0]),
        (["12,5", "1.234,25", "-3"], [12.5, 1234.25, -3]),
        (["$1,200.50", "-$3", "($4.00)", "12,34,567"], [1200.5, -3, -4, 1234567]),
        (["1 200,5 €", "\N{MINUS SIGN}3\N{NO-BREAK SPACE}€"], [1200.5, -3]),
        (["45,000", "120,000"], [45000, 120000]),
        (["0,125", "1,500"], [0.125, 1.5]),
        ([" 1e3", "+2", "5.", "1'000"], [1000, 2, 5, 1000]),
        (["1", "#DIV/0!", "N/A", "?", "-", "", "2"], [1, *[NAN] * 5, 2]),
        ([f"{value} kg" for value in MANY], MANY),
        ([*MANY, "<0.1", "85+"], [*MANY, 0.1, 85]),
        ([*(f"{n}:00" for n in range(24)), "9.12"], [*np.arange(24) / 24, NAN]),
        (["Yes", "no ", "TRUE", None, False], [1, 0, 1, NAN, 0]),
        (["1 days 12:00:00", "06:00", datetime.time(18)], [1.5, 0.25, 0.75]),
        (["01/02/2024", "31/12/2024"], days("2024-02-01", "2024-12-31")),
        (["01/02/24", "12/31/24 6:00 PM"], days("2024-01-02", "2024-12-31 18:00")),
        (["01.02.2024", "03.04.2024"], days("2024-02-01", "2024-04-03")),
        (["Jan 05, 2024", "7 March 2024"], days("2024-01-05", "2024-03-07")),
        (["05-JAN-24", "2024Q2", "?"], days("2024-01-05", "2024-04-01", None)),
        (
            ["13/05/45", "13/05/70", "13/05/04"],
            days("1945-05-13", "1970-05-13", "2004-05-13"),
        ),
        (["1970 Q1", "1970 Q4"], days("1970-01-01", "1970-10-01")),
        (["1960 Jan", "1960 Oct"], days("1960-01-01", "1960-10-01")),
        (["1991 W06", "1992-W01"], days("1991-02-04", "1991-12-30")),
        (["2024-01-01/2024-01-07"], days("2024-01-01")),
        (["59:59", "1:00:10"], [3599 / 86400, 3610 / 86400]),
        (["3.1", "3.10", "3.9"], [0, 1, 2]),
        (["038.9", "38.9"], [0, 1]),
        (["1" * 19 + "0", "1" * 20], [0, 1]),
        (["AA", "Aa", "aa", "missing", "Missing"], [0, 1, 2, 3, 3]),
        ([*map(str, range(200)), "136A"] * 2, [*range(201)] * 2),
        ([*map(str, range(1, 23)), "X", "Y"] * 2, [*range(24)] * 2),
        (["0", "+", "++", "+++"], [0, 1, 2, 3]),
        (["-", "0", "+"], [0, 1, 2]),
        (["May", "June", "1st"], [0, 1, 2]),
        (["Oslo", "Lima", " OSLO", "n/a"], [0, 1, 0, NAN]),
        (["AA", "Aa", "aa"], [0, 1, 2]),
        ([f"{9 * n}B" for n in range(30)] * 2, [*range(30)] * 2),
        (["None", "good", None], [0, 1, NAN]),
    ],
    ids=lambda value: str(value[0]),
)
def test_what_cells_are_read_as(cells, expected):
    found = read(cells)
    if Schema.fit({"a": cells}).holds == ["category"]:  # Equally common levels tie.
        found = np.where(np.isnan(found), NAN, pd.factorize(found)[0])
    assert_allclose(found, expected)


NEW_YORK = pd.date_range("2024-01-01", periods=9, freq="1000h", tz="America/New_York")


@pytest.mark.parametrize(
    ("training", "later"),
    [
        (["1", "2", "3", "4+"], [1, 2.0, "3.0"]),
        (pd.Categorical([10, 20, 30]), ["10", " 20"]),
        (["007", "x1"], [7]),
        (["New York", "Lima"], ["new  york ", "LIMA."]),
        (["yes", "no"], [True, False]),
        ([True, False], ["YES", "n"]),
        (["t", "f"], [True, False]),
        (["AA", "Aa", "b"], ["AA ", " Aa", "B"]),
        ([1.5, 1200.0], ["1,5", "1.200,0"]),
        ([1.5, 1200.0], ["$1.50", "$1,200.00"]),
        (["1.200", "1,5"], ["1.200"]),
        (["1.200", "1,5"], [1200.0]),
        (["01/02/2024", "31/12/2024"], ["01/02/2024"]),
        (["1965-05-13", "1945-01-01", "2001-01-01"], ["13/05/65", "01-JAN-45"]),
        (["2024-01-01 11:00Z"], ["2024-01-01 12:00:00 GMT+1"]),
        (["2024-01-01 11:00Z"], ["20240101T120000+0100"]),
        (np.array(["9999-12-31", "2024-01-01"], "M8[us]"), ["9999-12-31"]),
        (["01/02/2024", "31/12/2024"], pd.to_datetime(["2024-02-01"])),
        (
            ["2024-02-01"],
            pd.Series([datetime.date(2024, 2, 1)], dtype="date32[pyarrow]"),
        ),
        (NEW_YORK, NEW_YORK.tz_convert("UTC")),
        (NEW_YORK, NEW_YORK.astype(str)),
        (NEW_YORK, NEW_YORK.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ")),
        (NEW_YORK, pl.Series(pd.Series(NEW_YORK))),
        (NEW_YORK.astype(str), NEW_YORK.tz_convert("Asia/Kolkata")),
        (NEW_YORK[:1].astype(str), NEW_YORK[:1].tz_convert("Asia/Kolkata")),
    ],
)
def test_later_cells_are_read_by_what_training_showed(training, later):
    assert_array_equal(read(training, later), read(training)[: len(later)])


@pytest.mark.parametrize(
    ("training", "later", "message"),
    [
        ([*MANY, "about 3"], None, "'about 3'. Correct it"),
        ([*(f"{value} kg" for value in MANY), "5 g"], None, "'5 g'.* one unit"),
        (["1,5", "2,5", "3.25"], None, "'3.25'"),
        (["01/02/2024", "03/04/2024"], None, "'01/02/2024'.*dayfirst"),
        (["31/12/2024"], ["31/12/2024", "12/31/2024"], "'12/31/2024'"),
        (["5,200", "900"], ["5,200", "12,50"], "'12,50'.*thousands"),
        ([2.5], ["1.200", "12,50"], "'12,50'.*thousands"),
        (["31/12/2024"], ["01/11/2024", "12/31/2024"], "'12/31/2024'"),
        (["2024-12-31"], ["31/12/2024", "01/11/2024"], "'01/11/2024'.*dayfirst"),
        (["23-01-31", "23-02-28"], None, "'23-01-31'.*format"),
        (["12.5%"], [0.125], "as %.*0.125"),
        ([0.125], ["12.5%"], "no unit.*'12.5%'"),
        (["$5"], ["€5"], "'€5'"),
        ([2.5], ["1,234"], "'1,234'.*thousands"),
        ([2.5], NEW_YORK, "held numbers.*2024"),
        (pd.to_timedelta([1], "D"), [86400], "as durations.*86400"),
        (["2024-02-01"], [45323], "held dates.*45323"),
        (["2024-02-01"], ["now"], "held dates.*'now'"),
        (NEW_YORK, NEW_YORK.tz_localize(None), "New_York.*has no zone.*tz_localize"),
        (NEW_YORK.tz_localize(None), NEW_YORK.astype(str), "no time zone.*has a zone"),
        (["2024-01-01 10:00+01:00", "2024-01-01 10:00"], None, "has no zone"),
        (["01", "1", "x"], [1], r"value '1' could be any of them.*as text"),
    ],
)
def test_an_ambiguous_cell_is_named_with_its_column(training, later, message):
    with pytest.raises(ValueError, match=f"Column 'x' .*{message}"):
        read(training, later)


def test_fit_settles_the_order_of_day_and_month():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=9000, freq="3min")})
    spelled = X.assign(day=X["day"].dt.strftime("%d/%m/%Y %H:%M"))
    model = quick().fit(spelled[::100], np.arange(90))
    assert_allclose(model.predict(spelled[:5000]), model.predict(X[:5000]))
    spelled.loc[8000, "day"] = "01/13/2024 00:00"
    with pytest.raises(ValueError, match=r"Row 8000: Column 'day'.*'01/13/2024"):
        model.predict(spelled)


def test_no_zone_is_guessed_from_offsets():
    times = pd.date_range("2024", periods=9, freq="1000h", tz="Europe/Helsinki")
    assert Schema.fit({"x": times.astype(str)}).meanings[0].zone == "UTC+02:00"


SPELLED = {
    "amount": lambda r: [f"{n:,}" for n in r.integers(100, 99_000, N)],
    "share": lambda r: [f"{v:.3f}".replace(".", ",") for v in r.random(N)],
    "plain": lambda r: r.normal(size=N).round(3),
    "day": lambda r: times(r).strftime("%d/%m/%y"),
    "iso": lambda r: times(r).strftime("%Y-%m-%d"),
    "lap": lambda r: [f"{n}:30" for n in r.integers(1, 59, N)],
    "city": COLUMNS["city"],
}
ODD_CELLS = ["12,50", "1.200", "1,200", "12/31/24", "31/12/2024", "01/02/03", "1:00:10"]
ODD_CELLS += ["", "?", "oslo", "5 kg", "7%", "2024-01-01T00:00Z", "1e999", "9999"]


@pytest.fixture(scope="module")
def spelled_models():
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: make(random) for name, make in SPELLED.items()})
    y = X["plain"] + random.normal(size=N)
    base = make_pipeline(make_column_transformer(("passthrough", ["plain"])), Ridge())
    wrapped = EnsembleRegressor(base, random_state=0)
    return X.astype(str), [quick().fit(X, y), wrapped.fit(X, y)]


@settings(max_examples=120)
@given(
    st.lists(st.integers(0, N - 1), min_size=2, max_size=6),
    st.sampled_from([*SPELLED]),
    st.sampled_from(ODD_CELLS),
)
def test_a_row_is_the_same_alone_and_beside_a_damaged_one(
    spelled_models, rows, column, cell
):
    X, models = spelled_models
    batch = X.iloc[rows].reset_index(drop=True)
    damaged = batch.copy()
    damaged.loc[0, column] = cell
    for model in models[: 1 if column == "plain" else 2]:  # Ridge reads that itself.
        alone = np.array(model.predict_interval(batch[-1:]))[:, 0]
        assert_allclose(np.array(model.predict_interval(batch))[:, -1], alone, 1e-5)
        try:
            beside = np.array(model.predict_interval(damaged))[:, -1]
        except ValueError as error:
            beside, refusal = None, str(error).lower()
        if beside is None:
            assert "row 0" in refusal
            assert column in refusal
        else:
            assert_allclose(beside, alone, 1e-5)


@pytest.mark.parametrize("base", [NeuralRegressor((8,), max_iter=5), Ridge()])
@pytest.mark.parametrize(
    "spell",
    [lambda v: f"{v:.2f}".replace(".", ","), lambda v: f"{v:,.2f}", "${:.2f}".format],
)
def test_targets_are_read_as_a_column_is(spell, base, linear):
    X, y = linear[0], (3000 + 300 * linear[1]).round(2)
    spelled = pd.Series(y).map(spell)
    clean, text = (
        EnsembleRegressor(base, random_state=0)
        .fit(X[:200], own[:200])
        .update(X[200:], own[200:])
        for own in (y, spelled)
    )
    assert_allclose(text.predict_interval(X), clean.predict_interval(X))
    spelled[7] = "pending"
    with pytest.raises(ValueError, match=r"Row 7: y .*'pending'"):
        text.fit(X, spelled)


def test_a_repeated_header_and_a_label_in_another_case_are_named(random):
    X = pd.DataFrame(random.choice(["yes", "no"], (N, 3)), columns=[*"abc"])
    y, model = random.choice(["ill", "well"], N), EnsembleClassifier()
    with pytest.raises(ValueError, match=r"'ILL' and 'ill', the rarer first in row 4"):
        model.fit(X, np.where(np.arange(N) == 4, "ILL", y))
    ticked = X.apply(lambda own: own.map({"yes": own.name, "no": ""}))
    assert len(model.fit(ticked, y).classes_) == 2
    X.loc[40] = X.columns
    with pytest.raises(ValueError, match="Row 40 of X repeats the header"):
        model.fit(X, y)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pl.from_pandas(X).cast({"n": pl.Int128}),
        lambda X: pa.table({"n": X["n"], "s": pa.array([*X["s"]], pa.string_view())}),
    ],
    ids=["Int128", "string_view"],
)
def test_newer_column_types(convert, random):
    X = pd.DataFrame({"n": COLUMNS["whole"](random), "s": COLUMNS["city"](random)})
    y = random.normal(size=N)
    found = quick().fit(convert(X), y).predict_interval(convert(X))
    assert_allclose(found, quick().fit(X, y).predict_interval(X))


def test_a_column_that_was_empty_is_ignored_but_unfamiliar(linear):
    X = pd.DataFrame(linear[0]).add_prefix("x").assign(note=np.nan)
    model, later = quick().fit(X, linear[1]), X.assign(note="call back")
    assert_allclose(model.predict(later), model.predict(X))
    assert set(model.predict_familiarity(later).column) == {"note"}


@pytest.mark.parametrize("training", [pd.DataFrame, dict])
def test_a_dict_is_matched_by_name(training, linear):
    X = dict(zip("abc", linear[0].T, strict=True))
    model = quick().fit(training(X), linear[1])
    assert_allclose(model.predict(dict(reversed(X.items()))), model.predict(X))
    with pytest.raises(ValueError, match=r"Missing: \['c'\]; unseen .* \['C'\]"):
        model.predict({"a": [1], "b": [1], "C": [1]})
    with pytest.raises(ValueError, match="a column of one length for each key"):
        model.predict({"a": 1, "b": 1, "c": 1})


@pytest.mark.parametrize("reader", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("base", [NeuralRegressor(max_iter=20), Ridge()])
def test_the_row_numbers_of_a_sorted_file_are_left_out(base, reader, linear):
    X, y = (part[np.argsort(linear[1])] for part in linear)
    saved = through(pd.DataFrame.to_csv, reader)
    with pytest.warns(UserWarning, match="holds row numbers, so it is left out"):
        model = EnsembleRegressor(base, random_state=0).fit(saved(pd.DataFrame(X)), y)
    lower, upper = model.predict_interval(saved(pd.DataFrame(linear[0])))
    assert np.mean((lower <= linear[1]) & (linear[1] <= upper)) > 0.85


def test_a_format_1_model_reads_other_spellings_and_keeps_its_clocks():
    path = Path(__file__).parent / "saved" / "format_1_own.pickle"
    model = pickle.loads(path.read_bytes())["regressor"][0]
    expected = model.predict_uncertainty(TABLE)
    local, utc = (TABLE["day"].dt.tz_localize(zone) for zone in ("Asia/Tokyo", "UTC"))
    for same in [
        TABLE.assign(kind=TABLE["kind"].str.upper()),
        TABLE.assign(day=TABLE["day"].dt.strftime("%d.%m.%Y %H:%M:%S")),
        TABLE.assign(day=local),
        pa.table(TABLE.assign(day=local)),
        TABLE.assign(day=utc.dt.tz_convert("Asia/Tokyo").astype(str)),
        pl.from_pandas(TABLE.assign(day=utc.dt.tz_convert("Asia/Tokyo"))),
    ]:
        assert_allclose(model.predict_uncertainty(same), expected)
