"""Pure: tidying the text of messages, on first sight in the proxy or later in a log."""
