"""The types of what generation finds and a task reads. `product.py` puts them together."""
