.PHONY: test-jobs

test-jobs: all stock ## Sort 1 GB with MapReduce and Spark, lose a node, and migrate both ways (10 minutes, 8 GB of disk)
	$(PYTEST) tests/jobs
