"""What follows a failure in ``raddle run``."""

import json

import pytest


@pytest.mark.parametrize("retries", [0, 4])
def test_a_worker_gets_just_the_retries_that_were_asked_for(raddle, tmp_path, retries):
    run = raddle(f"run -n 1 --retries {retries} -- sh -c", 'echo >>"$0"; exit 3', tmp_path / "runs")
    assert (run.returncode, len((tmp_path / "runs").read_text())) == (1, retries + 1)


def test_keep_going_prints_the_results_of_the_rest_and_names_those_that_failed(raddle):
    run = raddle(
        "run -n 4 --keep-going --retries 0 -- sh -c", "[ $RADDLE_INDEX -ge 2 ] && echo $RADDLE_INDEX"
    )
    assert (run.returncode, sorted(run.stdout.split())) == (1, ["2", "3"])
    assert "used up their attempts: worker-0, worker-1" in run.stderr


def test_an_attempt_that_hangs_is_ended_at_its_time_limit(raddle):
    run = raddle("run -n 1 --time-limit 200ms --retries 0 -- sleep 600")
    assert (run.returncode, "ran past its time limit" in run.stderr) == (1, True)


def test_json_has_what_an_attempt_wrote_before_its_time_limit(raddle):
    run = raddle("run -n 1 --time-limit 200ms --retries 1 --json -- sleep 600")
    attempt = json.loads(run.stdout)["attempts"][0]
    assert (attempt["cause"], attempt["stdout"]) == ("time_limit", "")


def test_json_has_what_the_peers_of_a_gangs_first_cause_wrote(raddle, tmp_path):
    script = """
    echo "rank $RANK" >&2
    if [ $RANK = 0 ]; then touch "$0"; exec sleep 600; fi
    until [ -e "$0" ]; do sleep 0.05; done; exit 3
    """
    run = raddle("run -n 2 --together --retries 0 --json -- sh -c", script, tmp_path / "began")
    said = {each["cause"]: each["stderr"] for each in json.loads(run.stdout)["attempts"]}
    assert said == {"peer_ended": "rank 0\n", "exited": "rank 1\n"}


def test_a_gang_that_starts_again_prints_each_result_once(raddle, tmp_path):
    script = """
    if [ $RANK$RADDLE_ATTEMPT = 10 ]; then
      until [ -s "$0" ] && [ ! -e "$(cat "$0")" ]; do sleep 0.05; done
      exit 3
    fi
    echo "$RADDLE_FILES" >"$0"; echo "$RANK in run $RADDLE_ATTEMPT"
    """
    run = raddle("run -n 2 --together -- sh -c", script, tmp_path / "finished")
    assert (run.returncode, sorted(run.stdout.splitlines())) == (0, ["0 in run 1", "1 in run 1"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--together --keep-going", "--together or --keep-going"),
        ("--retries -1", "--retries"),
        ("--time-limit 5", "--time-limit"),
    ],
)
def test_bad_options_are_refused_by_name(raddle, words, message):
    run = raddle(f"run -n 1 {words} -- true")
    assert (run.returncode, message in run.stderr) == (2, True)
