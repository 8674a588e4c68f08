# New users: which policy finds the most films that a newcomer likes, in 40 picks?
#   rlsvdpp bandit-sim --config bandit-users.yaml
data:
  source: ml-1m
seed: 0
bandit:
  world: users    # a tenth of the users are held out, and no film is shown to one of them twice
  T: 40           # picks for each user
