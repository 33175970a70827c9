"""Training and cross-validation of a whole-image classifier."""

# It switches off the libraries' calls home, so it comes before any of them.
import cad.networks  # noqa: F401
