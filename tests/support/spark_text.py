"""A job for spark-submit. Usage: spark_text.py wordcount|sort SOURCE TARGET PARTS"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

kind, source, target, parts = sys.argv[1:]
with SparkSession.builder.appName(kind).getOrCreate() as spark:
    lines = spark.read.text(source)
    if kind == "sort":
        result = lines.repartitionByRange(int(parts), "value").sortWithinPartitions("value")
    else:
        words = lines.select(sql.explode(sql.split("value", " ")).alias("word"))
        counts = words.repartition(int(parts), "word").groupBy("word").count()
        result = counts.select(sql.concat_ws("\t", "word", "count"))
    result.write.text(target)
