"""nts.niutrans"""
