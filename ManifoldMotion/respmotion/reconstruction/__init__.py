"""4D MRI from slices taken in free breathing."""
