"""Files in, values out, and back."""
