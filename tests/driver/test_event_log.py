"""Events in a file, and back."""

import dataclasses
import json
import typing
from datetime import UTC, datetime, timedelta

import pytest

from raddle import Application, EventLog, InputError, Resources, Simulation, events
from raddle.driver.event_log import line_of

KINDS = [each for each in vars(events).values() if isinstance(each, type) and issubclass(each, events.Event)]
NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)
SAMPLES = {str: "é\n\x1b ", int: 3, bool: True, float: 0.5, timedelta: timedelta(microseconds=1_000_001)}


def sample(kind):
    """A value of any type that an event has."""
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{each.name: sample(hints[each.name]) for each in dataclasses.fields(kind)})
    if typing.get_origin(kind) is typing.Literal:
        return typing.get_args(kind)[-1]
    if typing.get_origin(kind):
        first = sample(typing.get_args(kind)[0])
        return (first,) if typing.get_origin(kind) is tuple else first
    return Resources(cores=2, memory="3g", gpus=1) if kind is Resources else SAMPLES[kind]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "events.jsonl"


@pytest.fixture
def saved(file):
    """The history of a job of which one worker is stopped, which is also in `file`."""
    world = Simulation(2)
    world.model("w", run_time="1m")
    with Application("kept", on=world) as app:
        job = app.add_job("w", ["work"], count=2)
        job.wait_ready()
        app.record_events(file)
        job.stop("w-1")
        job.join()
    return app.history


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_event_comes_back_equal(kind, file):
    file.write_text(line_of(event := sample(kind), NOON))
    [read] = log = EventLog.read(file)
    assert (read, str(read), log.began) == (event, str(event), NOON)


def test_the_file_has_the_events_from_before_the_call_and_after(saved, file):
    assert list(EventLog.read(file)) == saved
    assert json.loads(file.read_text().splitlines()[-1])["text"] == "w succeeded"


def test_the_file_has_more_than_the_history_keeps_and_says_if_it_began_too_late(file, monkeypatch, caplog):
    monkeypatch.setattr("raddle.driver.subscribers.HISTORY_LENGTH", 10)
    with Application("long", on="local") as app:
        app.record_events(file)
        app.add_job("w", ["true"], count=6).join(timeout="2m")
    log = EventLog.read(file)
    assert (len(log), list(log[-10:])) == (6 * 3 + 1, app.history)
    assert log.began <= datetime.now(UTC)
    assert not caplog.text
    app.record_events(file)
    assert list(EventLog.read(file)) == app.history
    assert "lacks the first 9 events" in caplog.text


def test_a_later_drivers_times_are_put_on_the_first_ones_clock(file, caplog):
    step = events.NodeDrainStep(timedelta(seconds=2), "n", "", "in_service", timedelta(seconds=9))
    file.write_text(line_of(step, NOON) + line_of(step, NOON)[:30])
    assert len(EventLog.read(file)) == 1
    assert "line 2: this line is left out" in caplog.text
    with file.open("a") as more:
        more.write("\n" + line_of(step, NOON + timedelta(minutes=1)))
    assert [(each.time.seconds, each.deadline.seconds) for each in EventLog.read(file)] == [(2, 9), (62, 69)]


def test_saved_events_make_a_table_and_the_same_timeline(saved, file):
    pytest.importorskip("pandas")
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from raddle import plot

    log = EventLog.read(file)
    frame = log.to_frame()
    assert list(frame["text"]) == list(map(str, saved))
    ends = frame[frame["event"] == "WorkerEnded"]
    assert sorted(zip(ends["worker"], ends["attempt"], ends["cause"], strict=True)) == [
        ("w-0", 0, "succeeded"),
        ("w-1", 0, "killed_by_us"),
        ("w-1", 1, "succeeded"),
    ]
    assert plot.timeline(log, ax=figure.subplots()).get_title("left").startswith("launches: 3, failures: 0")
    assert "w-0 on" in log._repr_html_()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("time,event", "it is not one JSON object"),
        ("[]", 'it has no "event"'),
        ('{"event": "Worker"}', "this raddle has no event 'Worker'"),
        ('{"event": "GroupSucceeded", "time": 1}', "GroupSucceeded lacks 'group'"),
        ('{"event": "GroupSucceeded", "time": "1", "group": "w"}', "time cannot be '1'"),
        ('{"event": "GroupSucceeded", "time": 1, "group": "w", "at": "noon"}', ".*'noon'"),
    ],
)
def test_a_line_that_is_no_event_is_named(file, line, message):
    file.write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=f"events.jsonl, line 2: {message}"):
        EventLog.read(file)


def test_a_file_that_cannot_be_written_is_refused_and_a_full_disk_is_reported(tmp_path, caplog):
    with Application("full", on="local") as app:
        with pytest.raises(InputError, match=r"cannot write the events to .*absent"):
            app.record_events(tmp_path / "absent" / "events")
        app.record_events("/dev/full")
        app.add_job("w", ["true"]).join(timeout="2m")
    assert "/dev/full lacks the last 4 events" in caplog.text
