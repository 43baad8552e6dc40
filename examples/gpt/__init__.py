"""The parts of train.py: Orthic's model in PyTorch, and what it takes to train it."""
