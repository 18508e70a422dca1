"""What ``raddle run`` shows and counts while its workers wait."""

from datetime import timedelta

from raddle import Application, Cluster, Local, Node, Resources, Simulation, hosts
from raddle.backend.packing.progress import under_way
from raddle.cli import output
from raddle.cli.progress import Progress


def test_packing_is_no_wait_for_workers_and_has_the_terminal_to_itself(monkeypatch):
    lines = []
    monkeypatch.setattr(output, "live_line", lines.append)
    with Application("packing", on=Local(Cluster([Node("a")]))) as app:
        progress = Progress(app, app.add_job("w", ["true"], where=hosts("absent")), {})
        monkeypatch.setattr(Application, "now", timedelta(days=1))
        with under_way():
            assert [progress.refresh(), progress.refresh()] == [timedelta(0)] * 2
        assert lines == [""]
        monkeypatch.setattr(Application, "now", timedelta(days=1, seconds=1))
        assert progress.refresh() == timedelta(seconds=1)
        assert lines[-1].startswith("[")


def test_a_gangs_pauses_between_tries_are_part_of_its_wait():
    simulation = Simulation(Cluster(Node(host, resources=Resources(cores=1, memory="1g")) for host in "ab"))
    simulation.load("b", lasting="1h")
    with Application("waiting", on=simulation) as app:
        progress = Progress(app, app.add_job("w", ["true"], count=2, together=True), {})
        for _ in range(200):
            simulation.advance("3s")
            waited = progress.refresh()
        assert waited == timedelta(minutes=10)
