-- The functions by their own weight, from `since` to `until`, as `unwindfs top` gives them.
WITH summed AS (
  SELECT event, unit, stack, sum(weight) AS weight FROM selected GROUP BY event, unit, stack),
-- A stack counts once for a function, however often it recurses.
functions AS (
  SELECT event, unit, weight, try_element_at(stack, -1) AS leaf, explode(array_distinct(stack)) AS name
  FROM summed)
SELECT event, unit, name,
       sum(CASE WHEN name = leaf THEN weight ELSE 0 END) AS self,
       sum(weight) AS total
FROM functions
GROUP BY event, unit, name
ORDER BY event, self DESC, total DESC, name;
