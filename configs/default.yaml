# How the pipeline runs. `--config FILE` overrides any of these keys.
classifier: classify          # the model file: classify or classify-paper
views: [original, flip_horizontal]
fusion:
  model1_iou: 0.44            # the IoU score that a box of a one-type model must pass
  model2_iou: 0.38            # the same for the all-types model
unscored_malignancy: 0.35     # the prior for calcifications among given regions
