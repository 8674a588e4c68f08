# The next item on MovieLens 1M: each user's last, ranked among all that they have not seen.
task: ranking
data: {source: ml-1m}
split: {kind: last}
bases: [popular, ease, sequence]
ranking:
  k: [10]
  relevant: all
  query_time: false # true tells the models when the held-out item was rated
