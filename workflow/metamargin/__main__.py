import sys

from metamargin.cli import main

sys.exit(main())
