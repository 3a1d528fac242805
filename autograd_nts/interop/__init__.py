"""Data to and from other programs: NumPy's protocols, DLPack and checkpoint files."""
