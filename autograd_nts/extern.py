"""nts.extern"""
