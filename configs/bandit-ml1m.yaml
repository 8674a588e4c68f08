# Exploring new videos: which policy finds the well-liked films in the fewest views?
#   rlsvdpp bandit-sim --config bandit-ml1m.yaml
data:
  source: ml-1m
seed: 0
bandit:
  T: 10000        # views in a run
  N: 20           # films on trial in a run
  pool: 2000      # each run draws its films from this many most rated ones
  threshold: 4    # a view draws one of the film's real ratings; 4 or more is a click
  runs: 200
  policy: [ucb1, ucb-tuned, kl-ucb, thompson, epsilon-greedy, random]
  exploration: 2  # c in UCB1's bonus, sqrt(c ln t / n)
  epsilon: 0.1    # how often epsilon-greedy explores
