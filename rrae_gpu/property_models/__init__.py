"""Stiffness and strength from the nodes of a structure: curves, tables, networks, training and prediction."""
