# `cad train detect`. `--config FILE` overrides any of these keys.
network:
  backbone: efficientnet_lite0.ra_in1k   # any timm model with features at strides 8, 16 and 32
  neck_width: 64
  height: 640                # the detector sees the working frame at this height
  specks: true               # a second input, the speck map, with a branch of its own for calcifications
  cancer_map: true           # the cancer map, the density and the view
pretrained: true             # downloads the backbone's ImageNet weights
frozen: [conv_stem, bn1, blocks.0, blocks.1, depthwise]   # backbone parts left as they are: they cost most and change least
drop_path: 0.1               # the most that a backbone block is left out of a step
crop_size: 384               # the width of a sample; its height is the network's
lesion_crop_share: 0.5       # of the samples, a closer look; the others show the whole breast
free_turn_share: 0.4         # of the closer looks, turned by any angle
drawn_cluster_share: 0.5     # of the samples that are annotated for calcifications: they get synthetic clusters
coarsened_share: 0.1         # of the samples, blurred, so that sharpness does not tell the data sets apart
first_round_share: 0.3       # of the epochs; after them the detector boxes the cancers that have only an outcome.
                             # With 0, starting weights that have a cancer map box them at once
integers: true               # an EfficientNet-Lite backbone is written in 8-bit integers, unless val shows a loss
# False masses and distortions per val image; these set the operating points.
false_marks: {sensitive: 1.5, balanced: 0.5, specific: 0.2}
schedule:
  seed: 0
  epochs: 12
  repeats: 1                 # samples drawn from each image or lesion in one epoch
  batch_size: 8
  optimizer: adamw
  learning_rate: 0.0015
  backbone_rate_factor: 0.5
  fine_tune_rate_factor: 0.2 # applies with --from
  weight_decay: 0.05
  patience: 4                # epochs without a better val score before it stops
