# The first of the shipped detector's two runs, which starts from release 0.3.0's: see `make weights`.
frozen: [conv_stem, bn1, blocks.0, blocks.1, blocks.2, depthwise]
schedule: {epochs: 3, fine_tune_rate_factor: 0.5, backbone_rate_factor: 0.7, blend_with_last: true}
