"""The one report of a whole run, which every output reads.

`entries` describes each loop, `merge` adds the loops up, and `verdict` judges the result. `build` does that for the
model's snapshot, and `migrate` for a report that an earlier release saved.
"""
