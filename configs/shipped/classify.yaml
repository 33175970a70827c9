# The shipped classifier, which starts from release 0.3.0's: see `make weights`.
folds: 1
svm_share: 0.25
breastnet_schedule: {epochs: 2, repeats: 2, blend_with_last: true}
schedule: {epochs: 2, repeats: 2, fine_tune_rate_factor: 0.5, blend_with_last: true}
