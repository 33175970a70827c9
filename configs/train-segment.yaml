# `cad train segment`. `--config FILE` overrides any of these keys.
network:
  widths: [16, 32, 48, 64]   # the published model has [32, 64, 128, 256]
  inner_size: 128            # the 227-pixel ROI is resized to this inside the network
  stem_stride: 2
  attention: true
box_jitter: 0.1              # the most that a box's edges stray, as a standard deviation and a share of its size
schedule:
  seed: 0
  epochs: 20
  repeats: 1
  batch_size: 16
  optimizer: adamw
  learning_rate: 0.003
  fine_tune_rate_factor: 0.2
  weight_decay: 0.05
  patience: 8
