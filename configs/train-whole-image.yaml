# `cad train classify --model NAME`. whole-image/NAME.yaml changes these keys, and then `--config FILE` does.
network:
  architecture: transfer     # transfer, lwcnn or deepbreastcancernet
  size: 224                  # the image is stretched to this square
  equalise: false            # histogram equalisation, of each colour
  complement: false
  average_pooling: true      # false flattens the last feature map
  activations: both          # deepbreastcancernet's ReLUs: both, leaky or clipped
  backbone: null             # transfer's: a timm model, or torchvision:NAME
  backbone_stages: null      # cuts a timm backbone after this many stages, or a transformer's blocks
  attention: false           # a head that learns where to look takes the place of the pooling and the dense layers
  averaged_flips: none       # x or both: the answer is the mean over the image and its mirror images
  scan_area: true            # a DICOM ultrasound screen is cut to its scan
pretrained: true             # downloads the backbone's pretrained weights
cached_copies: 0             # above 0 the backbone is frozen, and runs once on this many versions of each image
frozen: []                   # with fine-tuning: backbone parts left as they are
balance_classes: false
calibrate: true              # scales the probabilities to fit val, which changes no call
augmentation:
  flip_x: true
  flip_y: false
  translation: 0.1           # as a share of the size
  scale: 0.1                 # of each axis
  rotation: 0                # degrees, either way
  rotation_step: 0           # degrees; 0 is any angle
  colour: 0                  # the most that brightness, contrast and saturation change
  stain: 0                   # the most that each histology stain gets stronger or weaker, as a share
schedule:
  seed: 0
  epochs: 20
  repeats: 1
  batch_size: 16
  optimizer: adamw           # adam, adamw, sgd or rmsprop
  learning_rate: 0.001
  rate_policy: cosine        # or plateau: a third of the rate after every two epochs without a gain
  backbone_rate_factor: 1
  fine_tune_rate_factor: 0.3 # applies with --from
  weight_decay: 0.01
  patience: 20               # epochs without a better val score before it stops
