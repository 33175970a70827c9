# `cad train calcifications`. `--config FILE` overrides any of these keys.
network:
  speck_width: 16            # the channels of each layer
most_images: 2000            # of each split, those with calcifications first; each takes about 1 MB of memory
first_round_share: 0.3       # of the epochs; after them the false peaks that fool the network are drawn more often
# Per train and val image that is annotated for calcifications; these set the operating points.
false_marks: {sensitive: 0.5, balanced: 0.15, specific: 0.05}
schedule:
  seed: 0
  epochs: 10
  repeats: 20                # handfuls of 32 peaks for each train image in one epoch
  batch_size: 8
  optimizer: adamw
  learning_rate: 0.004
  precision: float32
  fine_tune_rate_factor: 0.2 # applies with --from
  weight_decay: 0.05
  patience: 4
