# The shipped histology model: a frozen backbone. Its deeper stages tell patients apart better than diagnoses.
network: {backbone: efficientnet_b0.ra_in1k, backbone_stages: 3}
cached_copies: 6
balance_classes: true
calibrate: false  # its val part has too few patients
augmentation: {flip_y: true, rotation: 180, rotation_step: 90, colour: 0.4}
schedule: {epochs: 8, repeats: 3, batch_size: 64, weight_decay: 0.1}
