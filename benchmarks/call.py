"""Times one function of the Python API in a program that has already imported what it needs."""

import json
import sys
import time
from importlib import import_module

if __name__ == "__main__":
    (module, name), arguments, options = sys.argv[1].rsplit(".", 1), json.loads(sys.argv[2]), json.loads(sys.argv[3])
    function = getattr(import_module(module), name)
    for heavy in sys.argv[4:]:
        import_module(heavy)
    started = time.perf_counter()
    function(*arguments, **options)
    print(json.dumps({"seconds": time.perf_counter() - started}))
