# Top-10 lists, offline, on seeded SYNTHETIC clicks in which one item often leads to a related one.
task: ranking
data: {source: demo-clicks}
split: {kind: last}
bases: [popular, ease, sequence]
sequence: {n_networks: 1, n_epochs: 3} # half the work of its defaults
