"""What both Slicer modules share. Modules that Slicer loads at start-up import no numerics."""
