"""One module for each agent: how it is set up, what it does by itself, and how it keeps its transcripts."""
