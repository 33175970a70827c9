# The second run, which starts from the first: see `make weights`.
first_round_share: 0
schedule: {seed: 1, epochs: 3, fine_tune_rate_factor: 0.5, backbone_rate_factor: 0.7, blend_with_last: true}
