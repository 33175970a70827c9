# `cad train classify`. `--config FILE` overrides any of these keys.
network:
  breastnet_size: 32         # 16, 32 or 48
  backbone: convnext_tiny.fb_in22k_ft_in1k   # any timm model, or null for BreastNet alone
  backbone_stages: 3         # the fourth would double the weights
  backbone_size: 112
  backbone_border: 14        # pixels of the 227-pixel ROI that the backbone leaves out on each side
  pool_in_outline: true      # besides over all that it sees
  side_tasks: true           # it also learns the table's birads, shape and margins, where they are given
pretrained: true             # downloads the backbone's ImageNet weights
frozen: [stem_0, stem_1, stages_0, depthwise]
box_jitter: 0.1
model_labels: true           # images with only an outcome teach too, through the detector's marks on them
svm_share: 0.2               # of the train patients: held out of each fold's networks, to fit the SVM on
folds: 3                     # backbones that are trained, each with another share held out, and then averaged
svm_repeats: 2               # boxes per lesion: the true one, and jittered ones
breastnet_schedule:
  seed: 0
  epochs: 12
  repeats: 3
  batch_size: 32
  optimizer: adam            # adam, adamw, sgd or rmsprop
  learning_rate: 0.0007
  fine_tune_rate_factor: 0.2
  weight_decay: 0.0001
  patience: 12
schedule:                    # of the backbone
  seed: 0
  epochs: 3
  repeats: 3
  batch_size: 16
  optimizer: adamw
  learning_rate: 0.001
  backbone_rate_factor: 0.2
  fine_tune_rate_factor: 0.2
  weight_decay: 0.05
  patience: 4
