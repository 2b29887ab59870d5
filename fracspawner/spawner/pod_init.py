"""The init container's command. It keeps this name, as the hub and the image may differ in age."""

import sys

from fracspawner.container.init import main

if __name__ == "__main__":
    sys.exit(main())
