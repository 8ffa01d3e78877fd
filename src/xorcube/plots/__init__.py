"""Matplotlib figures. They require no display, and do not modify global Matplotlib state."""
