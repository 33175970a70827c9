# The shipped ultrasound model: a fine-tuned backbone.
network: {backbone: efficientnet_lite0.ra_in1k, size: 160}
frozen: [conv_stem, bn1, blocks.0, blocks.1]
augmentation: {translation: 0.08, scale: 0.2, rotation: 15, colour: 0.3}
schedule: {epochs: 8, learning_rate: 0.0008, weight_decay: 0.05}
