"""Detection, outlining and scoring: NumPy in, findings out."""
