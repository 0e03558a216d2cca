-- Adds the rows of every *.ndjson.gz under $ROWS to the Parquet files in $STACKS. A profile that is
-- there already is left out, and one that is in several files is taken from one. Run one at a time.
SET TIME ZONE 'UTC';
SET spark.sql.parquet.outputTimestampType = TIMESTAMP_MICROS;

-- Spark would put any other table in its warehouse, where open.sql does not look.
SELECT raise_error('set STACKS to the absolute path, or the URL, of a directory for the Parquet files')
WHERE '${env:STACKS}' NOT RLIKE '^([a-z0-9]+:)?/';

CREATE OR REPLACE TEMPORARY VIEW incoming (
  profile STRING, time TIMESTAMP, host STRING, cgroup STRING, comm STRING, event STRING,
  unit STRING, stack ARRAY<STRING>, samples BIGINT, weight BIGINT)
USING json
OPTIONS (path '${env:ROWS}', recursiveFileLookup true, pathGlobFilter '*.ndjson.gz', mode 'FAILFAST');

-- Only a table can be added to. This one is external: dropping it leaves its files.
DROP TABLE IF EXISTS unwindfs_loading;
SET spark.sql.hive.manageFilesourcePartitions = false;
CREATE TABLE unwindfs_loading (
  profile STRING, time TIMESTAMP, host STRING, cgroup STRING, comm STRING, event STRING,
  unit STRING, stack ARRAY<STRING>, samples BIGINT, weight BIGINT, day DATE)
USING parquet OPTIONS (compression 'zstd') PARTITIONED BY (day) LOCATION '${env:STACKS}';

WITH with_files AS (SELECT *, input_file_name() AS filename FROM incoming),
fresh AS (
  SELECT profile, min(filename) AS filename
  FROM with_files ANTI JOIN (SELECT DISTINCT profile FROM unwindfs_loading) USING (profile)
  GROUP BY profile)
INSERT INTO unwindfs_loading BY NAME
SELECT * EXCEPT (filename), coalesce(DATE(time), DATE '1970-01-01') AS day
FROM with_files SEMI JOIN fresh USING (profile, filename);

DROP TABLE unwindfs_loading;
