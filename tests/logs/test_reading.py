"""Every spelling of one log gives the same seconds, and what is ambiguous or bad is named."""

import gzip
import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr import InputError, MdpSrWarning
from mdp_sr.logs.log import read_log

pytestmark = pytest.mark.filterwarnings("error")

SECONDS = np.array([0, 0.25, 0.25, 61.5, 86_400 * 20 + 0.125])
LENGTHS = np.array([0.5, 0.125, 2, 1.25, 0])
# Berlin's clocks go forward within this log.
DATES = pd.Series(pd.Timestamp("2025-03-14 13:00", tz="UTC") + pd.to_timedelta(SECONDS, "s"))
EPOCH = 1_741_957_200


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_file(path, **options)

    return read


def read_file(source, **options):
    return read_log(source, {"in": "time"}, {"work": "took"}, **options)


def text_of(times, lengths=LENGTHS, separator=","):
    rows = [("time", "took"), *zip(times, lengths, strict=False)]
    return "".join(f"{time}{separator}{length}\n" for time, length in rows)


def check(log):
    assert log.times["in"] == pytest.approx(SECONDS, abs=1e-6)
    assert log.durations["work"] == pytest.approx(LENGTHS, abs=1e-9)


TIMES = {
    "plain numbers": SECONDS + 7,
    "epoch seconds": SECONDS + EPOCH,
    **{
        f"epoch in 1e-{k} s": [EPOCH * 10**k + int(s * 1000) * 10 ** (k - 3) for s in SECONDS]
        for k in (3, 6, 9)
    },
    "ISO": [date.isoformat() for date in DATES],
    "mixed offsets": [date.tz_convert("Europe/Berlin").isoformat() for date in DATES],
    "named zones": DATES.dt.tz_convert("Europe/Berlin").dt.strftime("%a %b %d %H:%M:%S.%f %Z %Y"),
    "no zone": [str(date.tz_localize(None)) for date in DATES],
    "Python's logging": [f'"{date:%Y-%m-%d %H:%M:%S,%f}"' for date in DATES],
    **{
        layout: DATES.dt.tz_convert("Europe/Berlin" if "%z" in layout else "UTC").dt.strftime(layout)
        for layout in (
            "%Y-%m-%dT%H:%M:%S.%fZ",
            "%Y-%m-%d %H:%M:%S.%f UTC",
            "%Y-%m-%d %H:%M:%S.%f %z",
            "%Y/%m/%d %H:%M:%S.%f",
            "%d.%m.%Y %H:%M:%S.%f",
            "%m/%d/%Y %I:%M:%S.%f %p",
            "%d %b %Y %H:%M:%S.%f",
            "%d/%b/%Y:%H:%M:%S.%f %z",
            "[%d/%b/%Y:%H:%M:%S.%f %z]",
            "%b %e %H:%M:%S.%f",
            "%d %B %Y at %H:%M:%S.%f",
            "%H:%M:%S.%f %d/%m/%Y",
            "%a %b %d %Y %H:%M:%S.%f GMT%z (%Z)",
        )
    },
}


@pytest.mark.parametrize("spelling", TIMES)
def test_times(read, spelling):
    check(read(text_of(TIMES[spelling])))


PLAIN = text_of(TIMES["ISO"])
LAYOUTS = {
    "decimal commas": text_of(SECONDS + EPOCH, separator=";").replace(".", ","),
    "tabs": text_of(TIMES["no zone"], separator="\t"),
    "bars and blanks": text_of(TIMES["no zone"], separator=" | "),
    "a title": "Requests, by time\nExported 2025-04-04, 5 rows\n\n" + PLAIN,
    "empty rows": PLAIN.replace("\n", "\n\n,\n"),
    "letter case": PLAIN.replace("time,took", "Time, TOOK "),
    "Windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "joined files": PLAIN.replace("1.25\n", "1.25\n# rotated\ntime,took\n"),
    "other columns": "".join(f"caf\xe9,{line},x\n" for line in PLAIN.splitlines()).encode("latin-1"),
    "a stray NUL": "".join(f"{line},x\n" for line in PLAIN.splitlines()).replace("0.5,x", "0.5,\0"),
    "NumPy": "# " + text_of(SECONDS),
    "NumPy with spaces": "# "
    + text_of(SECONDS, separator=" ").replace("\n", " 7\n").replace("took 7", "took n"),
    "units in the cells": text_of(SECONDS, ["500ms", "00:00:00.125", "2 s", "1.25s", "0s"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(read, layout):
    check(read(LAYOUTS[layout]))


def test_typed_files_and_frames(tmp_path):
    frame = pd.DataFrame({"time": DATES.dt.tz_convert("Asia/Tokyo"), "took": pd.to_timedelta(LENGTHS, "s")})
    frame.to_parquet(tmp_path / "log.parquet")
    frame.assign(time=DATES.dt.tz_localize(None), took=LENGTHS).to_excel(tmp_path / "log.xlsx", startrow=2)
    for source in (tmp_path / "log.parquet", tmp_path / "log.xlsx", frame, frame.set_index("time")):
        check(read_file(source))
    check(read_file(frame.astype(str).astype("category")))


@given(st.permutations([0, 1, 3, 4]))
def test_a_duration_stays_with_its_row_in_any_order(order):
    log = read_file(pd.DataFrame({"time": SECONDS[order], "took": LENGTHS[order]}))
    assert log.durations["work"].tolist() == LENGTHS[sorted(order)].tolist()
    assert log.rows.tolist() == (np.argsort(order) + 1).tolist()


def test_nanoseconds_keep_their_digits(read):
    log = read(text_of(EPOCH * 10**9 + np.array([0, 1, 3])))
    assert log.times["in"] == pytest.approx([0, 1e-9, 3e-9], rel=1e-9, abs=0)


def test_units_are_applied_and_stated(read):
    log = read(text_of(SECONDS / 60, LENGTHS * 1000), time_unit="min", duration_unit="Milliseconds")
    check(log)
    assert log.notes == ("time is read as minutes.", "took is read in milliseconds.")


@pytest.mark.parametrize(("heading", "scale"), [("took_ms", 1e3), ("Took (µs)", 1e6), ("tookNanos", 1e9)])
def test_a_heading_may_name_the_unit(heading, scale):
    frame = pd.DataFrame({"clock_ms": 1000 * SECONDS, heading: scale * LENGTHS})
    check(read_log(frame, {"in": "clock_ms"}, {"work": heading}))


WHOLE = np.sort(np.random.default_rng(0).integers(0, 30_000, 300))
ON_THE_CLOCK = (pd.Timestamp("2025-03-14 01:00") + pd.to_timedelta(WHOLE, "s")).strftime("%H%M%S").astype(int)


@pytest.mark.parametrize(
    ("heading", "cells", "message", "option"),
    [
        ("t", 45_730.5 + WHOLE / 86_400, "-unit s or --time-unit d", {"time_unit": "d"}),
        ("t_ns", (WHOLE + 10**6) * 10**9, "nanoseconds.* or microseconds since", {"time_unit": "ns"}),
        ("t_min", WHOLE / 60, "minutes or seconds", {"time_unit": "min"}),
        ("t", 638_775_396 * 10**9 + WHOLE * 10**7, "--time-unit", {"time_unit": "ticks"}),
        ("t", ON_THE_CLOCK, "seconds, or a time of day", {"time_format": "%H%M%S"}),
    ],
)
def test_numbers_with_two_readings_are_refused_until_an_option_settles_it(heading, cells, message, option):
    frame = pd.DataFrame({heading: cells})
    with pytest.raises(InputError, match=message):
        read_log(frame, {"in": heading}, {})
    assert read_log(frame, {"in": heading}, {}, **option).times["in"] == pytest.approx(
        WHOLE - WHOLE[0], abs=1e-5
    )


@settings(max_examples=60)
@given(
    start=st.datetimes(datetime(2001, 1, 1), datetime(2040, 1, 1)),
    gaps=st.lists(st.integers(1, 200_000), min_size=2, max_size=8),
    day=st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%y-%m-%d", "%d-%b-%y", "%B %d, %Y", "%a %b %d", "%Y%m%d"]),
    clock=st.sampled_from([" %H:%M:%S", ", %I:%M:%S %p", "_%H:%M:%S IST"]),
    case=st.sampled_from([str, str.upper]),
)
def test_any_spelling_of_dates_is_right_or_refused_with_the_format_that_reads_it(
    start, gaps, day, clock, case
):
    seconds = np.cumsum([0, *gaps])
    cells = [case(f"{start + timedelta(seconds=int(each)):{day}{clock}}") for each in seconds]
    with warnings.catch_warnings(action="ignore"):
        try:
            log = read_log(pd.DataFrame({"t": cells}), {"in": "t"}, {})
        except InputError as error:
            if "depends on their years" in str(error):
                assert day == "%a %b %d" and start.month == 2
                return
            assert "may come first" in str(error)
            log = read_log(pd.DataFrame({"t": cells}), {"in": "t"}, {}, time_format=day)
    assert log.times["in"].tolist() == seconds.tolist()


@pytest.mark.parametrize(
    ("cells", "span"),
    [
        (["Dec 31 23:59:58", "Dec 31 23:59:59", "Jan  1 00:00:01"], 3),
        (["Feb 28 23:00:00", "Feb 28 23:30:00", "Mar  1 01:00:00"], 7_200),
        (["Feb 28 23:00:00", "Feb 29 12:00:00", "Mar  1 01:00:00"], 93_600),
        (["2025-10-26 02:30 CEST", "2025-10-26 02:10 CET", "2025-10-26 02:30 CET"], 3_600),
        (["14/03/25 10:00", "15/03/25 10:00", "16/03/25 10:00"], 172_800),
        (["20250314T100000Z", "20250314T100001Z", "20250314T120002+0200"], 2),
        (["2025-03-14", "2025-03-14 0:00:01", "2025-03-15"], 86_400),
        (["11:59:59 AM", "12:00:00 PM", "1:30:00 PM"], 5_401),
    ],
)
def test_dates_that_leave_something_out(cells, span):
    assert read_log(pd.DataFrame({"t": cells}), {"in": "t"}, {}).span == span


def test_the_result_says_that_no_zone_was_given(read):
    assert "No zone was given" in read(text_of(TIMES["no zone"])).notes[0]
    assert "No zone" not in read(text_of(TIMES["no zone"]), time_zone="UTC").notes[0]


@pytest.mark.parametrize(
    ("cell", "unit", "seconds"),
    [
        *(
            (cell, None, 93_784)
            for cell in ("1-02:03:04", "1.02:03:04", "1 day, 2:03:04", "26:03:04", "P1DT2H3M4S")
        ),
        ("1h30m", None, 5_400),
        ("02:30", "s", 150),
        ("02:30", "min", 9_000),
    ],
)
def test_durations_that_are_spelled_out(cell, unit, seconds):
    log = read_file(pd.DataFrame({"time": [1, 2, 3], "took": [cell, "0:00:01", "2s"]}), duration_unit=unit)
    assert log.durations["work"].tolist() == [seconds, 1, 2]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_columns_joined_by_signs(tmp_path, suffix):
    ends = (DATES + pd.to_timedelta(LENGTHS, "s")).dt.tz_localize(None)
    frame = pd.DataFrame({"day": ends.dt.date, "ended": ends.dt.time, "time-taken": LENGTHS, "end": ends})
    frame = frame.assign(start=DATES.dt.tz_localize(None), **{"end-start": 9.0})
    writer = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}[suffix]
    writer(path := tmp_path / f"log{suffix}")
    check(read_log(path, {"in": "Day+ended-time-taken"}, {"work": "time-taken"}))
    check(read_log(path, {"in": "end - time-taken"}, {"work": "end - start"}))
    assert read_log(path, {"in": "start"}, {"work": "end-start"}).durations["work"].tolist() == [9] * 5
    with pytest.raises(InputError, match=r"row \d.*start-end is negative"):
        read_log(path, {"in": "start"}, {"work": "start-end"})
    with pytest.raises(InputError, match=r"unknown column 'endd': did you mean end"):
        read_log(path, {"in": "day+endd"}, {})


NIGHT = pd.Timestamp("2025-03-14 23:59:58") + pd.to_timedelta([0, 1, 3, 64], "s")


@pytest.mark.parametrize(
    ("day", "clock", "layout"),
    [
        ("%F", "%T", None),
        ("%F", "%H%M%S", None),
        ("%Y%m%d", "%H%M%S.%f", None),
        ("%Y%m%d", "%H%M%S", "%Y%m%d %H%M%S"),
        ("%F", "%H%M%S000", "%H%M%S%f"),
    ],
)
def test_a_date_with_times_of_day_that_pass_midnight(tmp_path, day, clock, layout):
    rows = (f"{at:{day},{clock}},{at + timedelta(seconds=2):{clock}}\n" for at in NIGHT)
    (path := tmp_path / "log.csv").write_text("day,began,ended\n" + "".join(rows))
    log = read_log(path, {"in": "day+began"}, {"work": "ended-began"}, time_format=layout)
    assert (log.times["in"].tolist(), log.durations["work"].tolist()) == ([0, 1, 3, 64], [2] * 4)


def test_a_date_with_numbers_that_may_be_times_of_day_or_seconds():
    frame = pd.DataFrame({"day": "2025-03-14", "at": [905, 910, 1000]})
    with pytest.raises(InputError, match="a time of day, or a length of time"):
        read_log(frame, {"in": "day+at"}, {})
    assert read_log(frame, {"in": "day+at"}, {}, time_format="%H%M").span == 55 * 60
    assert read_log(frame.rename(columns={"at": "at_s"}), {"in": "day+at_s"}, {}).span == 95


@pytest.mark.parametrize("origin", [0, EPOCH])
def test_equal_starts_stay_equal_when_they_are_found_from_the_ends(origin):
    starts, tenths = np.repeat(np.arange(100), 3), np.tile([1, 7, 23], 100)
    log = read_log(
        pd.DataFrame({"end": origin + (starts + tenths) / 10, "took": tenths / 10}),
        {"in": "end-took"},
        {"work": "took"},
    )
    assert log.durations["work"].tolist() == (tenths / 10).tolist()
    assert (np.unique(log.times["in"]).size, log.ticks) == (100, {"in": 0.1})


@pytest.mark.parametrize("cell", [None, "NA"])
def test_of_joined_columns_the_one_without_a_value_is_named(cell):
    with pytest.raises(InputError, match=r"^took is .*row 2"):
        read_log(pd.DataFrame({"end": [5, 6, 7], "took": ["1", cell, "1"]}), {"in": "end-took"}, {})


def test_a_w3c_log(read, tmp_path):
    head = "#Software: IIS\n#Fields: date time cs(User-Agent) time-taken\n#Date: 2025-03-14 13:00:00\n"
    rows = "".join(
        f"{at:%F %T.%f} (a,+b;+c) {1000 * took:g}\n" for at, took in zip(DATES, LENGTHS, strict=True)
    )
    (path := tmp_path / "u_ex.log").write_text(head + rows + head)
    check(read_log(path, {"in": "date+time"}, {"work": "time-taken"}))
    in_seconds = "".join(f"{at:%F\t%T.%f}\t::1\t{took}\n" for at, took in zip(DATES, LENGTHS, strict=True))
    path.write_text(head + in_seconds)
    check(read_log(path, {"in": "date+time"}, {"work": "time-taken"}))
    path.write_text(head + rows + head.replace("date time", "time date"))
    with pytest.raises(InputError, match=r"row 10 .* other columns"):
        read_log(path, {"in": "date+time"}, {})


@pytest.mark.parametrize(
    ("ending", "name"),
    [
        ('"-" "curl \\"8\\" [en]" {:.3f}', "request_time"),
        ('"-" "-" "10.0.0.2, 10.0.0.3" rt={:.3f} urt="0.1, 0.2"', "rt"),
        ('"-" "-" 734 {:.3f} [api] 0.000', "request_time"),
        ("{:.0f}", "request_time_us"),
    ],
)
def test_the_access_logs_of_web_servers(tmp_path, ending, name):
    scale = 1e6 if name.endswith("us") else 1
    lines = (
        f'::1 - ann [{at:%d/%b/%Y:%T %z}] "GET /?a=1,2 HTTP/1.1" 200 512 {ending.format(scale * took)}\n'
        for at, took in zip(DATES.dt.tz_convert("Europe/Berlin"), LENGTHS, strict=True)
    )
    (path := tmp_path / "access.log.1").write_text("".join(lines))
    log = read_log(path, {"in": "time"}, {"work": name})
    assert (log.times["in"].tolist(), log.rows.tolist()) == (np.floor(SECONDS).tolist(), [1, 2, 3, 4, 5])
    assert log.durations["work"] == pytest.approx(LENGTHS)
    with pytest.raises(InputError, match=f"use one of .*time.*{name}"):
        read_log(path, {"in": "time"}, {"work": "took"})


def access_log(layout="[%d/%b/%Y:%T +0000]", second="::1 - -"):
    starts = ["::1 - -", second, "::1 - -", "::1 - -"]
    return "".join(
        f'{start} {at:{layout}} "GET / HTTP/1.1" 200 5 "-" "curl" 0.250\n'
        for start, at in zip(starts, NIGHT, strict=True)
    )


def check_access(path):
    log = read_log(path, {"in": "time"}, {"work": "request_time"})
    assert (log.times["in"].tolist(), log.durations["work"].tolist()) == ([0, 1, 3, 64], [0.25] * 4)


@pytest.mark.parametrize(
    "options",
    [{"second": "::1 - ann lee"}, {"second": "10.0.0.1, 10.0.0.2 - -"}, {"layout": "[%FT%T+00:00]"}],
)
def test_spaces_before_the_time_of_an_access_log_and_iso_times(tmp_path, options):
    (path := tmp_path / "access.log").write_text(access_log(**options))
    check_access(path)


def test_a_last_line_that_is_cut_short(tmp_path):
    (path := tmp_path / "access.log").write_text(access_log() + access_log()[:45])
    with pytest.warns(MdpSrWarning, match="row 5 .* is cut short"):
        check_access(path)


def test_compressed_logs(tmp_path, monkeypatch):
    (path := tmp_path / "access.log.2.gz").write_bytes(packed := gzip.compress(access_log().encode()))
    check_access(path)
    monkeypatch.setattr("mdp_sr.logs.columns.MAX_BYTES", 200)
    with pytest.raises(InputError, match="unpacks to over 200 bytes"):
        check_access(path)
    path.write_bytes(packed[:40])
    with pytest.raises(InputError, match="cannot be unpacked"):
        check_access(path)


def test_of_two_events_only_one_may_have_durations():
    frame = pd.DataFrame(
        {"a": [1, 2, 3, *[None] * 3], "b": [*[None] * 3, 4, 5, 6], "took": [1, 1, 1, *[None] * 3]}
    )
    assert read_log(frame, {"a": "a", "b": "b"}, {"work": "took"}).span == 5
    with pytest.raises(InputError, match=r"took is empty .row 5"):
        read_log(frame.assign(took=[1, 1, 1, 1, None, 1]), {"a": "a", "b": "b"}, {"work": "took"})


def test_times_that_are_valid_and_useless_are_named(read):
    dates = pd.date_range("2025-03-14", periods=200, freq="s").insert(50, pd.Timestamp(0))
    with pytest.warns(MdpSrWarning, match="passes between rows 52 and 2"):
        read(text_of(dates, np.ones(201)))
    with pytest.raises(InputError, match="float32"):
        read_file(pd.DataFrame({"time": np.float32(EPOCH + SECONDS), "took": LENGTHS}))


def test_the_order_of_day_and_month_is_asked_for_where_it_matters(read):
    text = text_of([f"0{day}/03/2025 10:00:00" for day in (1, 2, 4)])
    with pytest.raises(InputError, match=r"02/03/2025.*row 3.*day or the month.*--time-format"):
        read(text)
    assert read(text, time_format="%d/%m/%Y %H:%M:%S").span == 3 * 86_400
    assert read(text_of([f"01/03/2025 10:00:0{second}" for second in (1, 2, 4)])).span == 3


@pytest.mark.parametrize("night", ["2025-03-30", "2025-10-26"])
def test_local_times_across_a_change_of_the_clocks(read, night):
    local = pd.date_range(night, periods=300, freq="min", tz="Europe/Berlin").tz_localize(None)
    text = text_of(local, np.ones(300))
    assert read(text, time_zone="Europe/Berlin").times["in"].tolist() == [*range(0, 18_000, 60)]
    with pytest.warns(MdpSrWarning, match="jumps by an hour at row 1[28]2.*--time-zone"):
        read(text)


def test_an_hour_that_came_twice_needs_the_order_of_the_rows(read):
    local = pd.date_range("2025-10-26", periods=300, freq="min", tz="Europe/Berlin").tz_localize(None)
    with pytest.raises(InputError, match="came twice"):
        read(text_of(local.sort_values(), np.ones(300)), time_zone="Europe/Berlin")


def with_row(row, times="ISO"):
    lines = text_of(TIMES[times]).splitlines()
    return "\n".join([*lines[:3], "", row, *lines[3:]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_row("soon,1"), "time is 'soon' .row 5"),
        (with_row("soon,1", "epoch seconds"), "time is 'soon' .row 5"),
        (with_row("2025-02-30T10:00:00Z,1"), "2025-02-30.*row 5"),
        (with_row(",1"), "time is empty .row 5"),
        (with_row("2025-03-14T13:00:00,1"), "row 5.*some times have a zone"),
        (with_row("0,1", "epoch seconds"), "row 5.*seconds since 1970"),
        (with_row("3,", "plain numbers"), "took is empty .row 5"),
        (with_row("3", "plain numbers"), "took is empty .row 5"),
        (with_row("3,NaN", "plain numbers"), "took is 'NaN' .row 5"),
        (with_row("3,inf", "plain numbers"), "row 5.*finite"),
        (with_row("3,slow", "plain numbers"), "took is 'slow' .row 5"),
        (with_row("3,-1", "plain numbers"), "row 5.*negative"),
        (with_row("3,0,5", "plain numbers"), "row 5.*3 cells"),
        (text_of([1, 2, 3], ["1.234", "2.345", "12"], ";"), "row 2.*decimal or thousands"),
        (text_of([20250301100000, 20250301100001, 20250301100100]), "--time-format"),
        (text_of(["23:59:58", "23:59:59", "00:00:01"]), "row 4.*midnight"),
        (text_of(["08:00:00", "17:00:00", "09:00:00", "16:00:00"]), "row 4.*date\\+time"),
        (text_of(["Feb 20 08:00:00", "Feb 21 08:00:00", "Mar 10 08:00:00"]), "depends on their years"),
        (text_of(["1 May 2025 08:00 IST", "1 May 2025 09:00 IST", "1 May 2025 09:00 UTC"]), "row 2.*offset"),
        (text_of([1, 2, 3], ["02:30"] * 3), "--duration-unit s or --duration-unit min"),
        (text_of([5, 5, 5]), "too few different times"),
        (text_of([]), "has 0 rows"),
        ("", "is empty"),
        (PLAIN.replace("took", "tok"), "unknown column 'took': did you mean tok"),
        ("when;length\n1;2\n", "use one of when, length"),
        ("time,took,time\n1,2,3\n", "two columns named 'time'"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_wrong_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("row", ["Total,3.875", "log rotated", "#b7,0.5"])
def test_a_row_that_is_left_out_is_named(read, row):
    with pytest.warns(MdpSrWarning, match="row 5 .* is left out"):
        check(read(with_row(row)))


def test_a_quote_that_swallows_rows_is_named(read):
    with pytest.warns(MdpSrWarning, match="lines 3 to 4"):
        read('time,took,agent\n1,1,a\n2,1,"b\n3,1,c"\n4,1,d\n')


def test_the_limit_on_rows(read, monkeypatch):
    monkeypatch.setattr("mdp_sr.logs.columns.MAX_ROWS", 4)
    with pytest.raises(InputError, match="more than 4 rows"):
        read(PLAIN)
    with pytest.raises(InputError, match="more than 4 rows"):  # Before the first row, which is bad, is read.
        read("time,took\n1,2,3\n" + "1,2\n" * 200)


def test_equal_times_keep_their_order_when_the_newest_row_is_first(read):
    check(read(text_of(SECONDS[::-1], LENGTHS[::-1])))


def test_an_empty_duration_is_still_named_when_it_may_be_filled(read):
    log = read(with_row("3,", "plain numbers"), fill=True)
    assert log.rows[np.isnan(log.durations["work"])].tolist() == [5]
    assert "took is empty (row 5" in log.notes[-1]


def test_a_column_of_classes_gives_each_event_its_rows():
    kinds = ["probe", "gold", "plain", "Gold", "plain", "gold", "plain"]
    table = pd.DataFrame({"end": np.arange(7) + 0.5, "kind": kinds, "took": [None, *[0.5] * 6]})
    times = {"a": "end-took if kind=gold", "b": "end-took if KIND == plain"}
    log = read_log(table, times, {"work": "took"})
    np.testing.assert_array_equal(log.times["a"], [0, np.nan, 2, np.nan, 4, np.nan])
    np.testing.assert_array_equal(log.times["b"], [np.nan, 1, np.nan, 3, np.nan, 5])
    assert log.durations["work"].tolist() == [0.5] * 6 and "left out: 1," in " ".join(log.notes)
    with pytest.raises(InputError, match=r"no row has kind=silver: .*'gold'"):
        read_log(table, {"a": "end if kind=silver"}, {})
    for one, other in (
        ("end", "end"),
        ("end if kind=gold", "END"),
        ("end if kind=gold", "end if kind!=probe"),
    ):
        with pytest.raises(InputError, match="a and b would both get row"):
            read_log(table, {"a": one, "b": other}, {})


@pytest.mark.parametrize(
    ("cells", "one", "other"),
    [
        (["A", "a", "a"], "=A", "=a"),
        (["gold", "plain", None], "=gold", "!=GOLD"),
        ([None, "x", "y"], "=", "=x, y"),
        (["Gold, Plus", "O'Hare", "b c"], "='Gold, Plus'", """=O'Hare,"b c\""""),
        ([1.0, 2.0, None], "=1", "=2,"),
        (["1", "01", "01"], "=1", "=01"),
    ],
)
def test_classes_as_people_name_them(tmp_path, cells, one, other):
    """The first of every three rows is of one class, and the rest are of the other."""
    pd.DataFrame({"at": range(12), "kind": cells * 4, "took": 1}).to_csv(
        path := tmp_path / "log.csv", index=False
    )
    log = read_log(path, {"a": f"at if kind{one}", "b": f"at if kind{other}"}, {"work": f"took if kind{one}"})
    first = np.arange(12) % 3 == 0
    for values, rows in ((log.times["a"], first), (log.times["b"], ~first), (log.durations["work"], first)):
        np.testing.assert_array_equal(~np.isnan(values), rows)
