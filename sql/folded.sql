-- The stacks from `since` to `until`, as the lines that flamegraph.pl and speedscope read. The format
-- has no escapes, so a semicolon in a name becomes a colon. No name has a line break.
WITH summed AS (
  SELECT event, comm, stack, sum(weight) AS weight FROM selected GROUP BY event, comm, stack),
named AS (
  SELECT CASE WHEN (SELECT count(DISTINCT event) FROM selected) > 1
                THEN raise_error('there are several events: SET VARIABLE event_name = ...')
              ELSE coalesce(comm, '[unknown]') || chr(10) || array_join(stack, chr(10)) END AS names,
         weight
  FROM summed),
folded AS (
  SELECT replace(replace(names, chr(59), ':'), chr(10), chr(59)) AS frames, weight FROM named)
SELECT frames || ' ' || CAST(sum(weight) AS STRING) AS line
FROM folded
GROUP BY frames
ORDER BY frames;
