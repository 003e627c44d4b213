"""Task success: a scripted agent's run, and checks at its end that the model itself has to pass."""
