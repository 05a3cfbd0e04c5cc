"""Sums numbers by their last digit, through a shuffle. Usage: spark_job.py RESULT_FILE [fail-once]"""

import json
import os
import sys
from pathlib import Path

from pyspark import SparkContext

result = Path(sys.argv[1])
if "fail-once" in sys.argv and not result.exists():
    result.touch()
    raise RuntimeError("the first attempt fails on purpose")

with SparkContext(appName="digits") as spark:
    sums = (
        spark.parallelize(range(200_000), 8)
        .map(lambda number: (number % 10, (number, {os.environ["NM_HOST"]})))
        .reduceByKey(lambda a, b: (a[0] + b[0], a[1] | b[1]), 4)
        .sortByKey()
        .values()
        .collect()
    )
hosts = sorted(set().union(*(hosts for _, hosts in sums)))
result.write_text(json.dumps({"sums": [total for total, _ in sums], "hosts": hosts}))
