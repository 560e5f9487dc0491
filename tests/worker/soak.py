"""Many faults in a random order: `python -m tests.worker.soak --faults 200 --seed 0`."""

import argparse
import random
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.kafka_broker import started_broker, started_cluster
from tests.worker.drill import FAULTS, Drill, broker_restart, quiet_broker_restart, rolling_restart

FAULTS_IN_A_DRILL = 10


def main():
    parser = argparse.ArgumentParser(description="Compare workers under faults with unbroken runs.")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1, help="3 adds rolling restarts")
    arguments = parser.parse_args()
    chance, started = random.Random(arguments.seed), time.monotonic()
    restarts = [broker_restart, quiet_broker_restart]
    kinds = [fault for fault in FAULTS if fault not in restarts]
    kinds += restarts if arguments.brokers == 1 else [rolling_restart]
    weights = [0.3 if fault in restarts else 1.0 for fault in kinds]  # a restart takes far longer
    plan = [*kinds, *chance.choices(kinds, weights, k=arguments.faults)][: arguments.faults]
    chance.shuffle(plan)
    with started_broker() if arguments.brokers == 1 else started_cluster(arguments.brokers) as broker:
        for first in range(0, len(plan), FAULTS_IN_A_DRILL):
            faults, folder = plan[first : first + FAULTS_IN_A_DRILL], Path(tempfile.mkdtemp(prefix="drill-"))
            print(f"{folder}: {', '.join(fault.__name__ for fault in faults)}", flush=True)
            with Drill(broker, folder, chance.randrange(2**32)) as drill:
                for fault in faults:
                    drill.await_progress()
                    fault(drill)
            shutil.rmtree(folder)  # that of a failed drill stays, with its workers' log
            print(
                f"{first + len(faults)} faults changed nothing ({time.monotonic() - started:.0f} s)",
                flush=True,
            )
    print(dict(Counter(fault.__name__ for fault in plan)))


if __name__ == "__main__":
    main()
