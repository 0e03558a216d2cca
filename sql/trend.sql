-- For each host and each `step` seconds, the weight of the stacks that have `function_name`, and that
-- of all: as `unwindfs top --host HOST --focus FUNCTION --by time` gives them.
WITH summed AS (
  SELECT event, unit, host, unix_seconds(time) - unix_seconds(time) % step AS seconds,
         sum(CASE WHEN function_name IS NULL
                    THEN raise_error('choose a function with: SET VARIABLE function_name = ...')
                  WHEN array_contains(stack, function_name) THEN weight
                  ELSE 0 END) AS total,
         sum(weight) AS all_total
  FROM selected CROSS JOIN asked
  GROUP BY event, unit, host, seconds)
SELECT event, unit, host, timestamp_seconds(seconds) AS time, total, all_total,
       CASE WHEN max(total) OVER () = 0
              THEN raise_error('no stack has function_name: give its whole name, as hottest.sql shows it')
            ELSE round(100 * CAST(total AS DOUBLE) / nullif(all_total, 0), 2) END AS percent
FROM summed
ORDER BY event, host, time;
