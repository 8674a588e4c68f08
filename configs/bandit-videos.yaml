# New videos at realistic click rates (synthetic): how much does each policy lose while it learns?
#   rlsvdpp bandit-sim --config bandit-videos.yaml
seed: 0
bandit:
  T: 300000             # impressions in a run
  N: 10                 # videos on trial
  rates: [0.01, 0.05]   # each run draws their click rates from this range
  runs: 30
  policy: [ucb1, ucb-tuned, kl-ucb, thompson, epsilon-greedy, random]
