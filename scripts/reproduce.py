import sys
from pathlib import Path

if __name__ == "__main__":
    # The timings are in the checkout, and not in the installed package.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from benchmarks.reproduce import main

    main()
