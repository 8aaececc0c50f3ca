import sys

from metamargin.runtime.forking import hand_over

status = hand_over(sys.argv[1:]) if sys.argv[1:2] == ["job"] else None
if status is None:
    from metamargin.cli import main

    status = main()
sys.exit(status)
