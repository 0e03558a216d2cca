-- Defines what the questions read. $STACKS is the directory of Parquet files that load.sql fills.
-- Then choose with, for example: SET VARIABLE since = '2026-12-30 14:00';
SET TimeZone = 'UTC';

CREATE OR REPLACE TEMPORARY VIEW stacks AS
FROM read_parquet(
  regexp_replace(
    coalesce(nullif(getenv('STACKS'), ''), error('set STACKS to the directory of Parquet files')),
    '[*?[]', '[\0]', 'g') || '/day=*/*.parquet',
  hive_partitioning = true, hive_types = {'day': DATE});

CREATE OR REPLACE TEMPORARY MACRO time_in(setting) AS getvariable(setting)::TIMESTAMPTZ;

CREATE OR REPLACE TEMPORARY MACRO between_times(since, until) AS TABLE
FROM stacks
WHERE (since IS NULL OR time >= since AND day >= since::DATE)
  AND (until IS NULL OR time < until AND day <= until::DATE)
  AND (getvariable('event_name') IS NULL OR event = getvariable('event_name'));

CREATE OR REPLACE TEMPORARY VIEW selected AS
FROM between_times(time_in('since'), time_in('until'));

CREATE OR REPLACE TEMPORARY VIEW base AS
FROM between_times(coalesce(time_in('base_since'), time_in('since')),
                   coalesce(time_in('base_until'), time_in('until')));

CREATE OR REPLACE TEMPORARY VIEW asked AS
SELECT getvariable('function_name')::VARCHAR AS function_name,
       coalesce(getvariable('step')::BIGINT, 3600) AS step,
       coalesce(time_in('base_since'), time_in('base_until')) IS NOT NULL AS has_base;

-- The questions call these by Spark's names.
CREATE OR REPLACE TEMPORARY MACRO explode(list) AS unnest(list);
CREATE OR REPLACE TEMPORARY MACRO try_element_at(list, place) AS list[place];
CREATE OR REPLACE TEMPORARY MACRO array_join(list, glue) AS list_aggregate(list, 'string_agg', glue);
CREATE OR REPLACE TEMPORARY MACRO unix_seconds(moment) AS epoch_ms(moment) // 1000;
CREATE OR REPLACE TEMPORARY MACRO timestamp_seconds(seconds) AS to_timestamp(seconds);
CREATE OR REPLACE TEMPORARY MACRO raise_error(message) AS error(message);
