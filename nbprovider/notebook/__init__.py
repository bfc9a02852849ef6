"""Magics, rendering and panels: the only layer that imports IPython or ipywidgets."""
