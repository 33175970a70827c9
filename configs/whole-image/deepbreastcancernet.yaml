# Ablation 1 is `activations: leaky` with `average_pooling: false`, and ablation 2 `activations: clipped`.
network: {architecture: deepbreastcancernet}
augmentation: {flip_x: false, translation: 0.13, rotation: 30}
schedule: {epochs: 100, batch_size: 10, optimizer: sgd, weight_decay: 0.0001, patience: 100}
