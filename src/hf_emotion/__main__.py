"""`python -m hf_emotion`, and `accelerate launch -m hf_emotion`, run the command."""

import sys

from .cli import main

sys.exit(main())
