"""Histories in CSV files, as people save them."""

from datetime import UTC, datetime

import pytest

from raddle import InputError
from raddle.sim import History, Incident

WENT = 14 * 3600 + 300  # 14:05


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "history.csv").write_bytes(content.encode())
        return History.read(tmp_path / "history.csv", **options)

    return read


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-15 14:05",
        "2024-03-15T14:05:00Z",
        "2024-03-15T14:05:00.000+0100",
        "2024-03-15 14:05:00,000",
        "2024-03-15 14:05:00 UTC",
        "2024-03-15 14:05:00 +0000 UTC",
        "2024/3/15 14:05",
        "3/15/2024 2:05 PM",
        "3/15/24 14:05",
        "15/03/2024 14:05:00",
        "15.03.2024 14:05",
        "15-Mar-24 14:05",
        "March 15th, 2024 at 2:05 pm",
        "Fri Mar 15 14:05:00 UTC 2024",
        "Fri, 15 Mar 2024 14:05:00 GMT",
        "1710511500",
        "1710511500.0",
        "1710511500000",
    ],
)
def test_a_timestamp_is_read_however_it_is_written(read, written):
    history = read(f'time,host\n"{written}",n1\n')
    assert list(history) == [Incident(WENT, "loss", "n1")]
    assert history.began.replace(tzinfo=None) == datetime(2024, 3, 15)


@pytest.mark.parametrize(
    "content",
    [
        "time,host,notice,lasting\n2024-03-15 14:05,n1,2m,90m\n",
        "\ufeffOutages in March;;;\r\n\r\nNode;Timestamp;Notice (s);Downtime in hours\r\n"
        "n1:8041;15.03.2024 14:05;120;1,5\r\n;;;\r\n",
        "Date\tTime\tHostname\tWarning\tDuration\n15 Mar 2024\t14:05\tn1\t0:02:00\t1:30:00\n",
        "date,start,end,server,notice\n2024-03-15,14:05,15:35,n1,2 min\n",
        "| time_ms | node | notice_ms | end_ms |\n|---|---|---|---|\n| 50700000 | n1 | 120000 | 56100000 |\n",
        "time,host,notice,back\n845m,n1,2m,935m\n",
    ],
)
def test_columns_are_read_however_they_are_laid_out(read, content):
    assert list(read(content)) == [Incident(WENT, "loss", "n1", notice=120, back=WENT + 5400)]


def test_rows_say_what_happened_and_the_newest_may_be_on_top(read):
    history = read(
        "time,host,state,exit code,group\n9m,n2,Crashed,-104.0,web\n5m,n1,RUNNING,,\n5m,n1,LOST,,\n1m,n3,spot,,\n"
    )
    assert list(history) == [
        Incident(60, "spot", "n3"),
        Incident(300, "loss", "n1"),
        Incident(300, "recommission", "n1"),
        Incident(540, "crash", "n2", status=-104, group="web"),
    ]


def test_zones_are_put_on_one_clock(read):
    history = read("time\n2024-03-31T01:30+01:00\n2024-03-31T03:30+02:00\n")
    assert [each.time for each in history] == [5400, 9000]
    assert history.began == datetime(2024, 3, 30, 23, tzinfo=UTC)


def test_another_row_or_the_user_says_whether_the_day_comes_first(read):
    assert read("time\n01/02/2024 10:00\n13/02/2024 10:00\n").began == datetime(2024, 2, 1)
    assert read("time\n01/02/2024 10:00\n01/13/2024 10:00\n").began == datetime(2024, 1, 2)
    assert read("time\n01/02/2024 10:00\n", day_first=True).began == datetime(2024, 2, 1)


def test_columns_that_are_not_read_are_named(read, caplog):
    read("time,host,ticket\n5m,n1,OPS-1\n")
    assert "these columns are not read: 'ticket'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,add,node1\n", "expected a CSV with a header such as time,host,event"),
        ('[{"time": 1}]', "convert it to a CSV"),
        ("host\nn1\n", "line 1: there is no column for the time"),
        ("time,host,notise\n5m,n1,2m\n", "line 1: the column 'notise' is unknown; call it 'notice'"),
        ("time,timestamp\n5m,5m\n", "'time' and 'timestamp' could both be the time"),
        ("time\n01/02/2024 10:00\n", "line 2: .* may have the day or the month first; set day_first"),
        ("time\n13/02/2024 10:00\n02/14/2024 10:00\n", "line 3: .* is not a date and time"),
        ("time\n2024-03-15 14:05 PST\n", "with any zone as"),
        ("time\nMar 15 14:05\n", "is not a date and time"),
        ("time\n45366.58\n", "a spreadsheet's number for a date; format the column as dates"),
        ("time\n90\n", "with no unit; put one in the heading"),
        ("time\n1.71051E+12\n", "may be rounded"),
        ("time\n2024-03-15 14:05\n5m\n", "line 3: .* give every row a date, or none"),
        ("time\n2024-03-15 14:05\n2024-03-15 14:05Z\n", "give every row a time zone, or none"),
        ("time,host\n,n1\n", "line 2: time is missing"),
        ("time,event\n5m,exploded\n", "event is 'exploded'; write down, up"),
        ("time,event\n5m,up\n", "a node's return needs its host"),
        ("time,back\n5m,4m\n", "before the node went"),
        ("time,lasting\n5m,99999999d\n1s,x\n", "line 3: lasting must be a number"),
    ],
)
def test_a_file_in_doubt_is_refused_with_its_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
