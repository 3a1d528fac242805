"""What running compiled code needs on any device: memory, threads, interrupts and files."""
