"""Pure: deciding what a compaction keeps, writing that down as a plan, and applying the plan."""
