# The shipped classifier, which learns from the marks of the detector's first run: see `make weights`.
breastnet_schedule: {epochs: 8, repeats: 3, blend_with_last: true}
schedule: {epochs: 4, repeats: 3, blend_with_last: true}
