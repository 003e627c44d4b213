"""Work that no request waits for: refitting profiles, saving, and expiring what is old."""
