"""Windows through a whole network: what an output reads, and at which sizes every stride divides."""
