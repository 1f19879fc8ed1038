"""python -m tests.soak.run [FIRST_SEED [COUNT]]"""

import sys
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from tests.images import busybox
from tests.soak.trial import Trial


def main(first=0, count=200):
    engine = Engine()
    image = busybox(engine, images.default_name())

    def attempt(seed):
        trial = Trial(engine, image, seed)
        try:
            trial.run()
        except Exception:
            print(f"Seed {seed} ({trial.fault}):\n{traceback.format_exc(-1)}", flush=True)
            return trial.fault, "failed"
        return trial.fault, "passed"

    with ThreadPoolExecutor(3) as pool:
        outcomes = Counter(pool.map(attempt, range(first, first + count)))
    for (fault, outcome), number in sorted(outcomes.items()):
        print(f"{number:4} {outcome}: {fault}")
    return any(outcome == "failed" for _, outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
