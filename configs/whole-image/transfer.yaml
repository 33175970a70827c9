# For fine-tuning, set `cached_copies: 0`.
network: {backbone: mobilenetv3_large_100.ra_in1k}
cached_copies: 60
balance_classes: true
augmentation: {flip_x: false, translation: 0, scale: 0, rotation: 180, rotation_step: 6}
schedule:
  {epochs: 100, repeats: 10, batch_size: 128, optimizer: adam, rate_policy: plateau, backbone_rate_factor: 0.2,
   weight_decay: 0, patience: 8}
