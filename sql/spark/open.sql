-- Defines what the questions read. $STACKS is the directory of Parquet files that load.sql fills.
-- Then choose with, for example: SET VARIABLE since = '2026-12-30 14:00';
SET TIME ZONE 'UTC';

DECLARE OR REPLACE since TIMESTAMP;
DECLARE OR REPLACE until TIMESTAMP;
DECLARE OR REPLACE base_since TIMESTAMP;
DECLARE OR REPLACE base_until TIMESTAMP;
DECLARE OR REPLACE event_name STRING;
DECLARE OR REPLACE function_name STRING;
DECLARE OR REPLACE step BIGINT DEFAULT 3600;

CREATE OR REPLACE TEMPORARY VIEW stacks USING parquet OPTIONS (path '${env:STACKS}');

-- The nanoseconds of a large fleet's month do not fit a BIGINT.
CREATE OR REPLACE TEMPORARY VIEW of_event AS
SELECT * EXCEPT (weight), CAST(weight AS DECIMAL(20, 0)) AS weight
FROM stacks
WHERE event_name IS NULL OR event = event_name;

CREATE OR REPLACE TEMPORARY VIEW selected AS
SELECT * FROM of_event
WHERE (since IS NULL OR time >= since AND day >= DATE(since))
  AND (until IS NULL OR time < until AND day <= DATE(until));

CREATE OR REPLACE TEMPORARY VIEW base AS
SELECT * FROM of_event
WHERE (coalesce(base_since, since) IS NULL
       OR time >= coalesce(base_since, since) AND day >= DATE(coalesce(base_since, since)))
  AND (coalesce(base_until, until) IS NULL
       OR time < coalesce(base_until, until) AND day <= DATE(coalesce(base_until, until)));

CREATE OR REPLACE TEMPORARY VIEW asked AS
SELECT function_name AS function_name, step AS step,
       coalesce(base_since, base_until) IS NOT NULL AS has_base;
