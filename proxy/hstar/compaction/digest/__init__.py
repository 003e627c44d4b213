"""The digest: an ordered, labelled record of what a compaction removes, quoted without a model."""
