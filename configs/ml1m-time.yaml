# MovieLens 1M split by time: each user's last 20% of ratings are the test part, so no model learns
# from that user's future.
data: {source: ml-1m}
split: {kind: user-time, test_fraction: 0.2}
bases: [svd, svdpp]
corrections: [q, trace, offset, shuffled]
history: train # `revealed` imitates online use: each test rating is visible from the next second on
