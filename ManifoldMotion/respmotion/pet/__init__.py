"""PET motion correction by reconstruct-transform-average (docs/pet.md)."""
