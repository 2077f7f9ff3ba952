"""The likelihood with random effects integrated out."""
