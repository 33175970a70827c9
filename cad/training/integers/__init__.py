"""Makes an exported detector compute its EfficientNet-Lite backbone in 8-bit integers, which about halves its time."""
