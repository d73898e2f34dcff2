"""What generated files run.

These modules are pasted whole into one file, so they use only the standard library at the top level,
import each other by `from dpb.runtime.x import name`, and never share a top-level name.
"""
