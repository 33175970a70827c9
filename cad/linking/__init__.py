"""Where a finding lies in the breast, and which findings of two views are one lesion."""
