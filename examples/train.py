"""One rank of a distributed XGBoost training, which goes on from its checkpoint.

raddle run -n 4 --together --where 'same(rack)' -- python examples/train.py /shared/model.ubj
"""

import os
import socket
import sys
from pathlib import Path

import numpy as np
import xgboost
from xgboost.tracker import RabitTracker

ROUNDS, SAVE_EVERY = 30, 5
checkpoint = Path(sys.argv[1])
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
address, port = socket.gethostbyname(os.environ["MASTER_ADDR"]), int(os.environ["MASTER_PORT"])


class Save(xgboost.callback.TrainingCallback):
    """Rank 0 replaces the checkpoint in one step, so that a kill cannot leave half of it."""

    def after_iteration(self, model: xgboost.Booster, epoch: int, evals_log: object) -> bool:
        """Returns whether to stop."""
        if rank == 0 and model.num_boosted_rounds() % SAVE_EVERY == 0:
            partial = checkpoint.with_suffix(".partial")
            partial.write_bytes(model.save_raw())
            partial.replace(checkpoint)
        return False


if rank == 0:
    tracker = RabitTracker(ranks, address, port)
    tracker.start()

# Each rank has rows of its own. A real job would read its share with raddle.worker.batches().
features = np.random.default_rng(int(os.environ["RADDLE_INDEX"])).normal(size=(2000, 8))
labels = features[:, 0] * features[:, 1] > 0

with xgboost.collective.CommunicatorContext(dmlc_tracker_uri=address, dmlc_tracker_port=port, dmlc_retry=10):
    saved = xgboost.Booster(model_file=checkpoint) if checkpoint.exists() else None
    done = saved.num_boosted_rounds() if saved else 0
    print(f"rank {rank} of {ranks} starts at round {done}")
    rows = xgboost.DMatrix(features, labels)
    settings = {"objective": "binary:logistic", "nthread": 1}
    model = xgboost.train(settings, rows, ROUNDS - done, xgb_model=saved, callbacks=[Save()])
    print(
        f"{np.mean((model.predict(rows) > 0.5) == labels):.1%} right after {model.num_boosted_rounds()} rounds"
    )
