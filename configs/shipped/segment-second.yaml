# The shipped segmenter's second round, from the first: see `make weights`.
schedule: {epochs: 10, fine_tune_rate_factor: 0.6, patience: 10}
