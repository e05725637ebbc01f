"""Explain a failure that no known mistake fits. Each kind of finding rests on an experiment."""
