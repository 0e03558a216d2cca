-- Adds the rows of every *.ndjson.gz under $ROWS to the Parquet files in $STACKS. A profile that is
-- there already is left out, and one that is in several files is taken from one. Run one at a time.
SET TimeZone = 'UTC';
SET preserve_insertion_order = false;
SET VARIABLE stacks_directory =
  coalesce(nullif(getenv('STACKS'), ''), error('set STACKS to a directory for the Parquet files'));
-- Read as a pattern, a name such as `stacks [old]` would match nothing, and all be loaded again.
SET VARIABLE parquet_files =
  regexp_replace(getvariable('stacks_directory'), '[*?[]', '[\0]', 'g') || '/day=*/*.parquet';

CREATE OR REPLACE TEMPORARY VIEW incoming AS
FROM read_ndjson(
  coalesce(nullif(getenv('ROWS'), ''), error('set ROWS to the directory of rows')) || '/**/*.ndjson.gz',
  filename = true, hive_partitioning = false,
  columns = {profile: 'VARCHAR', time: 'TIMESTAMPTZ', host: 'VARCHAR', cgroup: 'VARCHAR',
             comm: 'VARCHAR', event: 'VARCHAR', unit: 'VARCHAR', stack: 'VARCHAR[]',
             samples: 'BIGINT', weight: 'BIGINT'});

-- read_parquet refuses to read no files, as there are before the first load.
SET VARIABLE loaded_profiles = (
  SELECT if(count(*) = 0, 'SELECT NULL::VARCHAR AS profile',
            'SELECT DISTINCT profile FROM read_parquet(getvariable(''parquet_files''))')
  FROM glob(getvariable('parquet_files')));

-- An id is 16 digits for the samples, 16 for their origin or zeros, and perhaps more for a part. An
-- anonymous copy, or a part, is left out if the profile itself is there.
CREATE OR REPLACE TEMPORARY TABLE fresh AS
WITH ids AS (
  SELECT profile, min(filename) AS filename, count(filename) < count(*) AS is_loaded,
         substr(profile, 1, 16) AS shape, substr(profile, 17, 16) AS origin, substr(profile, 33) AS part,
         substr(profile, 17, 16) = '0000000000000000' AS is_anonymous
  FROM (SELECT profile, min(filename) AS filename FROM incoming GROUP BY profile
        UNION ALL
        SELECT DISTINCT profile, CAST(NULL AS STRING) AS filename FROM query(getvariable('loaded_profiles')))
  GROUP BY profile),
forms AS (
  SELECT profile, filename, is_loaded,
         (is_anonymous AND max(NOT is_anonymous) OVER (PARTITION BY shape, part))
           OR (part <> '' AND max(part = '') OVER (PARTITION BY shape, origin)) AS is_poorer,
         (NOT is_anonymous AND max(is_loaded AND is_anonymous) OVER (PARTITION BY shape, part))
           OR (part = '' AND max(is_loaded) OVER (PARTITION BY shape, origin)) AS comes_too_late
  FROM ids)
SELECT profile, filename
FROM forms
WHERE CASE WHEN is_loaded THEN false
           WHEN comes_too_late THEN error(concat(
             filename, ' would count twice: an anonymous copy or a part of its profile ', profile,
             ' is loaded. Remove one of the two')) IS NULL
           ELSE NOT is_poorer END;

COPY (
  SELECT * EXCLUDE (filename), coalesce(time::DATE, DATE '1970-01-01') AS day
  FROM incoming SEMI JOIN fresh USING (profile, filename)
) TO (getvariable('stacks_directory')) (FORMAT parquet, COMPRESSION zstd, PARTITION_BY day, APPEND);
