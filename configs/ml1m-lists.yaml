# Top-10 lists on MovieLens 1M. Each user's last 20% of ratings are held out, and those of 4 or
# more are the hits. `--set split.kind=global-time` also hides other users' later ratings.
task: ranking
data: {source: ml-1m}
split: {kind: user-time, test_fraction: 0.2}
bases: [popular, svdpp, ease, sequence]
ranking: {k: [10], relevant: 4}
