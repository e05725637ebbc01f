"""What an instructor runs: `kitlib lab`, `reset`, `grade`, `export`, `wheels`, and the hub."""
