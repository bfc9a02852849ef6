"""`python -m nbprovider`, for where the `nbprovider` command is not on PATH."""

import sys

from nbprovider.commands.terminal import main

if __name__ == "__main__":
    sys.exit(main())
