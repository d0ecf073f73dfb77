"""Two ultrasound views of 300 frames of 128^3, and 30 PET gates."""

import tempfile
from pathlib import Path

from measure import run_command, verdict

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    run_command("simulate", "-o", folder / "us", "--kind=ultrasound", "--pixel=1.25", "--seed=7")
    seconds, gigabytes = run_command(
        "compound", *sorted(folder.glob("us/view*")), "-o", folder / "compounded"
    )
    verdict("compound: whole command", seconds, 30, "s")
    verdict("compound: peak memory", gigabytes, 2, "GB")
    run_command("simulate", "-o", folder / "pet", "--kind=pet", "--volumes=30", "--lesion=13", "--seed=7")
    gates, motion = folder / "pet/gates.seq.nrrd", folder / "pet/motion.seq.nrrd"
    verdict(
        "pet: whole command",
        run_command("pet", gates, "--motion", motion, "-o", folder / "corrected")[0],
        40,
        "s",
    )
