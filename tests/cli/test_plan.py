import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import raddle as library
from raddle.cli import output

EXAMPLE = "plan --nodes examples/nodes.csv --near examples/fsck.txt"


def test_json_is_the_librarys_plan(raddle):
    done = raddle(
        f"{EXAMPLE} -n 4 --cores 2 --memory 8g --where os=rhel9 --where disk=ssd --max-per-node 1 "
        "--max-per-rack 2 --exclude worker01,worker05 --exclude 192.0.2.110 --json"
    )
    plan = library.place(
        library.Cluster.read("examples/nodes.csv"),
        4,
        size=library.Resources(cores=2, memory="8g"),
        near="examples/fsck.txt",
        where=library.attribute("os", "rhel9")
        & library.attribute("disk", "ssd")
        & library.max_per_node(1)
        & library.max_per_rack(2),
        exclude=["worker01", "worker05", "worker10"],
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == plan.to_dict()
    assert plan.hosts == {"worker04.example.com": 1, "worker07.example.com": 1, "worker08.example.com": 1}


def test_where_takes_the_terms_of_a_whole_group(raddle):
    done = raddle(f"{EXAMPLE} -n 6 --where spread(rack) --where prefer(disk=ssd) --json")
    nodes = library.Cluster.read("examples/nodes.csv").nodes
    hosts = json.loads(done.stdout)["hosts"]
    assert sorted(node.rack for node in nodes for _ in range(hosts.get(node.host, 0))) == sorted(
        2 * [*{n.rack for n in nodes}]
    )


def test_a_pipe_gets_tabs_and_the_reasons(raddle):
    done = raddle("plan --nodes examples/nodes.csv -n 4 --resource gpus=2")
    *table, summary = done.stdout.splitlines()
    assert done.returncode == 0
    assert table == [
        "host\track\tworkers",
        "worker04.example.com\t/rack1\t1",
        "worker08.example.com\t/rack2\t1",
        "worker12.example.com\t/rack3\t1",
    ]
    assert summary.startswith("3 of 4 workers fit: of 12 nodes")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(1)", '"=1"'])
def test_a_name_in_a_pipe_is_no_formula_in_a_spreadsheet(capsys, name):
    output.table(["site", "workers"], [[name, -1], ["east", 2]])
    assert capsys.readouterr().out == f"site\tworkers\n'{name}\t-1\neast\t2\n"


def test_without_nodes_the_cluster_is_the_blocks_hosts_and_any_size_fits(raddle):
    done = raddle("plan --near examples/fsck.txt -n 24 --memory 1t")
    assert "24 blocks: 24 node-local (100%), 0 rack-local, 0 remote" in done.stdout
    assert "made up" in done.stderr


def test_without_blocks_the_nodes_are_virtual(raddle):
    assert json.loads(raddle("plan -n 4 --json").stdout)["hosts"] == {f"node{n}": 1 for n in (1, 2, 3, 4)}


def test_blocks_that_match_no_node_are_counted(raddle, tmp_path):
    (tmp_path / "nodes").write_text("host\nelsewhere\n")
    done = raddle("plan --near examples/fsck.txt -n 1 --nodes", tmp_path / "nodes")
    assert "24 remote; 24 matched no node" in done.stdout
    assert "24 of 24 blocks matched no node" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("plna", "invalid choice: 'plna'"),
        ("plan", "required: -n"),
        ("plan -n 0", "must be from 1"),
        ("plan -n 1000001", "limit of 1,000,000"),
        ("plan -n 1 --memory 512", "--memory needs a number and a unit"),
        ("plan -n 1 --resource gpus", "such as gpus=1"),
        ("plan -n 1 --where and(os=a", r"and\(os=a\n +\^"),
        ("plan -n 1 --nodes absent.json", "absent.json: cannot read this file"),
        ("plan -n 1 --near examples/work.py", "examples/work.py: expected the output of hdfs fsck"),
        ("plan -n 1 --on yarn --nodes examples/nodes.csv", "give one of them"),
        ("plan -n 1 --on yarn --on b=/etc/b", "each --on is NAME=CONF_DIR"),
        ("plan -n 1 --on a=/etc/a --on a=/etc/b", "the same name"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(raddle, arguments, message):
    done = raddle(arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search(message, done.stderr), done.stderr


def test_every_command_in_the_help_has_help(raddle):
    commands = re.findall(r"^  ([a-z-]+) ", raddle("--help").stdout.split("options:")[0], re.MULTILINE)
    assert "plan" in commands
    for command in commands:
        assert raddle(f"{command} --help").stdout.startswith(f"usage: raddle {command}")


def test_blocks_from_standard_input():
    command = [sys.executable, "-m", "raddle", "plan", "-n", "2", "--near", "-", "--json"]
    printed = subprocess.check_output(command, input=Path("examples/fsck.txt").read_bytes())
    assert json.loads(printed)["blocks"] == 24


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "raddle", *EXAMPLE.split(), "-n", "2"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_names_stay_text_on_a_terminal(on_a_terminal, tmp_path):
    size = {"memory": 4096, "vCores": 4}
    node = {"nodeHostName": "n1", "rack": "/[bold]:smile:\x1b]0;x\x07", "totalResource": size}
    (tmp_path / "nodes").write_text(json.dumps({"nodes": {"node": [node]}}))
    shown = on_a_terminal("plan -n 1 --nodes", tmp_path / "nodes")
    assert re.search(r"n1 +" + re.escape(r"/[bold]:smile:\x1b]0;x\x07") + " +1", shown)
    assert "\x1b" not in shown


def test_bytes_are_shown_and_files_stay_whole_on_request(raddle):
    lines = raddle(f"{EXAMPLE} -n 5 --whole-files").stdout.splitlines()
    assert lines[0] == "host\track\tworkers\tblocks\tbytes"
    assert sorted(int(line.split("\t")[4]) for line in lines[1:6]) == [
        0,
        624931964,
        747542032,
        758659269,
        858770465,
    ]
    assert "1 worker has nothing to read: the data is 24 blocks, and 4 pieces with files kept whole" in lines
    assert any(line.startswith("2.8 GiB: ") for line in lines)
    assert "each worker reads from 0 B to 819.0 MiB" in lines
    assert "needs files" in raddle("plan -n 1 --whole-files").stderr
