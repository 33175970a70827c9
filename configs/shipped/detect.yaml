# The shipped detector, from release 0.3.0's: see `make weights`.
schedule: {epochs: 10, fine_tune_rate_factor: 0.5, backbone_rate_factor: 0.7, patience: 10, blend_with_last: true}
