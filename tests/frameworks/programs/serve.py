"""`serve.py PROGRAM` calls the functions that it is asked to, with a line of JSON each way."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    # Whatever a framework prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    path = Path(sys.argv[1])
    sys.path.insert(0, str(path.parent))
    program = import_module(path.stem)
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(getattr(program, function)(**arguments)), file=answers, flush=True)
