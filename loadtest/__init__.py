"""Load generation and benchmarks over HTTP: virtual users, scenarios, baselines and reports."""
