"""The same elements, reshaped, indexed, joined or rearranged."""
