"""Trains with examples/train.py through a preemption and a killed node, and prints what happened as JSON.

XGBoost listens on every address, so this is run in a network namespace.
"""

import json
import sys
from pathlib import Path

from raddle import Application, Node, Policy, Resources, same
from raddle.testing import YarnCluster
from yarn.driving import eventually

# The first two attempts stay in the collective after rounds 12 and 22, until a peer is lost.
WORKER = """
import os, runpy, sys, time, numpy, xgboost

class Stay(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, *_):
        if model.num_boosted_rounds() == {"0": 12, "1": 22}.get(os.environ["RADDLE_ATTEMPT"]):
            open(f"{sys.argv[1]}.{os.environ['RADDLE_ATTEMPT']}.{os.environ['RANK']}", "w").close()
            while True:
                xgboost.collective.allreduce(numpy.zeros(1), xgboost.collective.Op.SUM)
                time.sleep(0.02)

train = xgboost.train
xgboost.train = lambda *given, callbacks, **named: train(*given, callbacks=[*callbacks, Stay()], **named)
runpy.run_path(os.environ["EXAMPLE"])
"""


def main(folder):
    size = Resources(cores=2, memory="2g")
    nodes = [Node(f"n{index}", rack=f"/r{index % 2}", resources=size) for index in range(6)]
    env = {"EXAMPLE": str(Path(__file__).parents[2] / "examples/train.py"), "OMP_NUM_THREADS": "1"}
    with (
        YarnCluster(nodes, preemption=True) as yarn,
        Application("train", on=yarn.conf_dir, policy=Policy(max_attempts=1)) as app,
    ):
        command = [sys.executable, "-c", WORKER, folder / "model.ubj"]
        gang = app.add_job("train", command, count=4, together=True, where=same("rack"), env=env)

        def wait_for_attempt(number):
            eventually(
                lambda: gang.status().failed or len(list(folder.glob(f"model.ubj.{number}.*"))) == 4, 240
            )
            gang.wait_ready()

        wait_for_attempt(0)
        urgent = yarn.preempt()
        urgent.wait()
        urgent.release()
        wait_for_attempt(1)
        yarn.kill_node(gang.workers()[2].host)
        gang.join(timeout="4m")
        rack_of = {node.host: node.rack for node in app.cluster()}
        ends = [
            {
                "attempt": end.worker.attempt,
                "rack": rack_of[end.worker.host],
                "cause": end.outcome.cause,
                "status": end.outcome.exit_status,
            }
            for end in gang.ended()
        ]
        logs = [gang.logs(worker) for worker in gang.workers()]
        print(
            json.dumps(
                {
                    "ends": ends,
                    "logs": logs,
                    "failures": gang.status().failures,
                    "excluded": list(app.excluded()),
                }
            )
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
