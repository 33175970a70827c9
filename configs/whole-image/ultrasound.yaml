# The shipped ultrasound model: seven of DINOv2's twelve blocks, frozen, under a head that learns where to look.
network: {backbone: vit_small_patch14_dinov2.lvd142m, backbone_stages: 7, size: 196, attention: true, averaged_flips: x}
cached_copies: 4
augmentation: {translation: 0.08, scale: 0.2, rotation: 10, colour: 0.3}
schedule: {epochs: 6, learning_rate: 0.004, backbone_rate_factor: 0.01, weight_decay: 0.1, blend_with_last: true}
