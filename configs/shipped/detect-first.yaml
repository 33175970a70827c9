# The shipped detector's first round, on small crops, which are cheap: see `make weights`.
network: {specks: false}
crop_size: 224
free_turn_share: 0
drawn_cluster_share: 0
schedule: {epochs: 12, repeats: 3, batch_size: 16}
