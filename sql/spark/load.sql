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

-- An id is 16 digits for the samples, 16 for their origin or zeros, and perhaps more for a part. An
-- anonymous copy, or a part, is left out if the profile itself is there.
WITH with_files AS (SELECT *, input_file_name() AS filename FROM incoming),
ids AS (
  SELECT profile, min(filename) AS filename, count(filename) < count(*) AS is_loaded,
         substr(profile, 1, 16) AS shape, substr(profile, 17, 16) AS origin, substr(profile, 33) AS part,
         substr(profile, 17, 16) = '0000000000000000' AS is_anonymous
  FROM (SELECT profile, min(filename) AS filename FROM with_files GROUP BY profile
        UNION ALL
        SELECT DISTINCT profile, CAST(NULL AS STRING) AS filename FROM unwindfs_loading)
  GROUP BY profile),
forms AS (
  SELECT profile, filename, is_loaded,
         (is_anonymous AND max(NOT is_anonymous) OVER (PARTITION BY shape, part))
           OR (part <> '' AND max(part = '') OVER (PARTITION BY shape, origin)) AS is_poorer,
         (NOT is_anonymous AND max(is_loaded AND is_anonymous) OVER (PARTITION BY shape, part))
           OR (part = '' AND max(is_loaded) OVER (PARTITION BY shape, origin)) AS comes_too_late
  FROM ids),
fresh AS (
  SELECT profile, filename
  FROM forms
  WHERE CASE WHEN is_loaded THEN false
             WHEN comes_too_late THEN raise_error(concat(
               filename, ' would count twice: an anonymous copy or a part of its profile ', profile,
               ' is loaded. Remove one of the two')) IS NULL
             ELSE NOT is_poorer END)
INSERT INTO unwindfs_loading BY NAME
SELECT * EXCEPT (filename), coalesce(DATE(time), DATE '1970-01-01') AS day
FROM with_files SEMI JOIN fresh USING (profile, filename);

DROP TABLE unwindfs_loading;
