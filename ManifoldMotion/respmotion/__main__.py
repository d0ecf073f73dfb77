import sys

from respmotion.cli import main

sys.exit(main())
