"""Runs eilbote beside its peers, and renders the results."""
