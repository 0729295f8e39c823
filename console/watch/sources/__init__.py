"""What the sampler reads."""
