"""nts.random"""
