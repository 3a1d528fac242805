"""The data that the layers pass to each other: specs, array expressions and steps."""
