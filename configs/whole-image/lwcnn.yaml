network: {architecture: lwcnn, average_pooling: false}
augmentation: {flip_y: true}
schedule: {epochs: 10, batch_size: 32, optimizer: adam, weight_decay: 0}
