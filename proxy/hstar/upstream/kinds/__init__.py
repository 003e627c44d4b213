"""What each kind of inference server tells about itself, and how it differs from the others."""
