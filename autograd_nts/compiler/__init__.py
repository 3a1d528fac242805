"""`jit`: when a trace may be used again, and how it meets the program's state."""
