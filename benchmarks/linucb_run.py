"""Time a peer in its own environment: linucb_run.py mabwiser|vw ITEMS FEATURES SECONDS.

MABWiser's LinUCB keeps a model for each item, with the features as context. Vowpal Wabbit has no
LinUCB; RegCB's optimistic variant is its nearest, and its examples are parsed before the clock
starts. The last line printed is the steps played and their CPU seconds.
"""

import sys
import time
from collections.abc import Callable

import numpy as np


def mabwiser_step(features: np.ndarray, likes: np.ndarray) -> Callable[[], None]:
    from mabwiser.mab import MAB, LearningPolicy

    model, context = MAB([*range(len(likes))], LearningPolicy.LinUCB(alpha=1.0)), features[:1]
    model.fit([0], [1], context)

    def step() -> None:
        item = model.predict(context)
        model.partial_fit([item], [int(likes[item])], context)

    return step


def vw_step(features: np.ndarray, likes: np.ndarray) -> Callable[[], None]:
    from vowpalwabbit import Workspace

    model = Workspace("--cb_explore_adf --regcbopt --cb_min_cost -1 --cb_max_cost 0 --quiet")
    lines = ["|i " + " ".join(f"{k}:{v:.5f}" for k, v in enumerate(row)) for row in features]
    examples = model.parse(lines)

    def step() -> None:
        chances = model.predict(examples)
        item = int(np.argmax(chances))
        [labelled] = model.parse([f"0:{-int(likes[item])}:{chances[item]} {lines[item]}"])
        model.learn([*examples[:item], labelled, *examples[item + 1 :]])

    return step


def main() -> None:
    n_items, n_features, budget = map(int, sys.argv[2:])
    features = np.random.default_rng(0).normal(size=(n_items, n_features)) / n_features**0.5
    step = {"mabwiser": mabwiser_step, "vw": vw_step}[sys.argv[1]](features, features[:, 0] > 0.1)
    steps, start = 0, time.process_time()
    while (seconds := time.process_time() - start) < budget:
        step()
        steps += 1
    print(steps, seconds)


if __name__ == "__main__":
    main()
