"""seqlm beside its peers. Run `python -m tools.benchmark` from the top of the checkout."""
