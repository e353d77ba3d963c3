"""Solves K u = f for a batch of designs, on any device. Each method implements `protocol.Solver`."""
