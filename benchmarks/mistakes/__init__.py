"""The parts of zoo.py."""
