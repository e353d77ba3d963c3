"""The finite-element model: the element, responses to a design, their gradients, and the analysis of any design."""
