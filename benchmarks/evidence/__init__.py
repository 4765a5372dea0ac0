"""The tables of learning results, and the small per-seed files from which `report` redraws them."""
