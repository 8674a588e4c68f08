"""Time SMPyBandits in its own environment: smpybandits_run.py POLICY N T SECONDS.

Only choice() and getReward() are timed, with rewards drawn beforehand and none of the
Evaluator's bookkeeping. The last line printed is the steps played and their CPU seconds.
"""

import sys
import time

import numpy as np
from SMPyBandits.Policies import UCB, Thompson, klUCB

POLICIES = {"ucb1": UCB, "thompson": Thompson, "kl-ucb": klUCB}


def main() -> None:
    n_arms, rounds, budget = map(int, sys.argv[2:])
    stream = np.random.default_rng(0)
    steps, seconds = 0, 0.0
    while seconds < budget:
        probabilities, luck = stream.random(n_arms).tolist(), stream.random(rounds).tolist()
        policy = POLICIES[sys.argv[1]](n_arms)
        policy.startGame()
        start = time.process_time()
        for draw in luck:
            arm = policy.choice()
            policy.getReward(arm, float(draw < probabilities[arm]))
        seconds += time.process_time() - start
        steps += rounds
    print(steps, seconds)


if __name__ == "__main__":
    main()
