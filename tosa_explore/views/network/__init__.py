"""A conversion as a network of layers: what each holds, how it fared, and what it costs."""
