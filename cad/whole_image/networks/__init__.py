"""The torch modules of the three whole-image papers."""
