"""Holds stored results against a sheet of outcomes: `cad evaluate --outcomes`, `cad compare` and `cad calibrate`."""
