"""Speed-ups. The ops' own bodies are the definitions: nothing here is needed to understand them."""
