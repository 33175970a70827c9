"""A file becomes a displayed image, and that becomes the working frame."""
