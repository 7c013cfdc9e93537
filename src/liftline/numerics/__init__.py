"""Array tools that know nothing of arms or outcomes. Each module loads only what it needs."""
