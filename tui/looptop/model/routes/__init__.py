"""Requests by route: how many, how slow, how much of the loop they take, and who delays whom."""
