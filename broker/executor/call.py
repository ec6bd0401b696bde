"""Runs in the job's pod, which may have only Python: makes one call, and saves its outcome.

It is uploaded with a copy of cloudpickle, and must work in any Python that can report its version.
"""

import json
import os
import sys
import traceback
from pathlib import Path


def main(folder: str, wanted_version: str, call_path: str, outcome_path: str) -> int:
    version = ".".join(map(str, sys.version_info[:2]))
    if version != wanted_version:
        with Path(os.environ["BROKER_RESULT"]).open("w") as result:
            json.dump({"python": version}, result)
        return 1
    # The function may refer to modules in the workdir.
    sys.path[:1] = [str(Path.cwd()), folder]
    import cloudpickle

    with Path(outcome_path).open("wb") as outcome:
        try:
            with Path(call_path).open("rb") as call:
                function, arguments, keywords = cloudpickle.load(call)
            cloudpickle.dump(function(*arguments, **keywords), outcome)
            return 0
        except BaseException as error:
            traceback.print_exc()
            outcome.seek(0)
            outcome.truncate()
            # The text comes first, since the client may lack the exception's class.
            cloudpickle.dump(traceback.format_exc(), outcome)
            outcome.flush()
            with Path(os.environ["BROKER_RESULT"]).open("w") as result:
                json.dump({"raised": type(error).__name__[:200]}, result)
            cloudpickle.dump(error, outcome)
            return 1


if __name__ == "__main__":
    sys.exit(main(str(Path(__file__).resolve().parent), *sys.argv[1:]))
