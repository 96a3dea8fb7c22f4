"""The one mixture model and the one EM. Arrays may have a leading batch axis, for many starts."""
