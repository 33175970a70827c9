# Over train-classify.yaml, for `--preset paper`: the SVM takes BreastNet's features alone.
network:
  backbone: null
folds: 1
breastnet_schedule: {epochs: 20, repeats: 2, learning_rate: 0.0003}
