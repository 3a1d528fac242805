"""nts.linalg"""
