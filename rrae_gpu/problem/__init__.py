"""What is asked: domain, material, supports, loads and regions, and their arrays on the grid."""
