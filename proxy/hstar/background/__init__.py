"""Work beside a request or between requests: compacting, summaries, warm-ups, refits and upkeep."""
