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

CREATE OR REPLACE TEMPORARY TABLE fresh AS
SELECT profile, min(filename) AS filename
FROM incoming ANTI JOIN query(getvariable('loaded_profiles')) USING (profile)
GROUP BY profile;

COPY (
  SELECT * EXCLUDE (filename), coalesce(time::DATE, DATE '1970-01-01') AS day
  FROM incoming SEMI JOIN fresh USING (profile, filename)
) TO (getvariable('stacks_directory')) (FORMAT parquet, COMPRESSION zstd, PARTITION_BY day, APPEND);
