# `cad train detect`. `--config FILE` overrides any of these keys.
network:
  backbone: efficientnet_lite0.ra_in1k   # any timm model with features at strides 8, 16 and 32
  neck_width: 64
  height: 640                # the detector sees the working frame at this height
  specks: true               # a second input, the speck map, with a branch of its own for calcifications
pretrained: true             # downloads the backbone's ImageNet weights
frozen: [conv_stem, bn1, blocks.0, blocks.1]   # backbone parts left as they are: they cost most and change least
crop_size: 288
lesion_crop_share: 0.6       # the other crops lie anywhere in the breast
free_turn_share: 0.5         # of the crops, turned by any angle; the others by right angles
drawn_cluster_share: 0.5     # of the crops that are annotated for calcifications: they get synthetic clusters
# Per val image; these set the operating points. The first counts masses and distortions.
false_marks: {sensitive: 1.5, balanced: 0.5, specific: 0.2}
calcification_false_marks: {sensitive: 0.75, balanced: 0.2, specific: 0.05}
schedule:
  seed: 0
  epochs: 12
  repeats: 2                 # samples drawn from each image or lesion in one epoch
  batch_size: 8
  optimizer: adamw
  learning_rate: 0.0015
  backbone_rate_factor: 0.5
  fine_tune_rate_factor: 0.2 # applies with --from
  weight_decay: 0.05
  patience: 4                # epochs without a better val score before it stops
