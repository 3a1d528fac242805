"""nts.fluid"""
