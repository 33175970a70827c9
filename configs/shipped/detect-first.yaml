# The first round of detect.yaml by itself. It marks the images that the shipped classifier learns from.
frozen: [conv_stem, bn1, blocks.0, blocks.1, blocks.2, depthwise]
first_round_share: 1
schedule: {epochs: 1, fine_tune_rate_factor: 0.5, backbone_rate_factor: 0.7, blend_with_last: true}
