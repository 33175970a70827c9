# Over train-classify.yaml, for `--preset paper`: the SVM takes BreastNet's features alone.
network:
  backbone: null
folds: 1
