"""The k-face codec: the encoder search, and the decoders."""
