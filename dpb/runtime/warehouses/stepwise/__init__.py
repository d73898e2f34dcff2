"""The base of a warehouse with no transactional DDL, where each statement is a step that readers see.

Its locks are claims, each of its records is replaced whole, and its ports follow a pointer: see
`publishing/switch.py`. The classes here do all that in standard SQL, and a warehouse overrides what it does
otherwise. `../trino.py` is a whole one.
"""
