"""The pages that `kitlib export` writes."""
