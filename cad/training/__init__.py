"""One loop, and a small recipe for each stage."""

# It switches off the libraries' calls home, so it comes before any of them.
import cad.networks  # noqa: F401
