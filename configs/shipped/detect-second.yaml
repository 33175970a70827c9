# The shipped detector's second round, from the first: see `make weights`.
schedule: {epochs: 9, fine_tune_rate_factor: 0.55, patience: 9, blend_with_last: true}
