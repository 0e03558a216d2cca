-- The functions by how much their own weight changed, from the period `base_since` to `base_until` to
-- the period `since` to `until`: as `unwindfs top --base-from T --base-to T` gives them. As there,
-- a bound that the base lacks is that of the other period.
WITH periods AS (
  SELECT event, unit, stack, weight, 0 AS base_weight FROM selected
  UNION ALL
  SELECT event, unit, stack, 0,
         CASE WHEN has_base THEN weight
              ELSE raise_error('choose a period with: SET VARIABLE base_since = ...') END
  FROM base CROSS JOIN asked),
summed AS (
  SELECT event, unit, stack, sum(weight) AS weight, sum(base_weight) AS base_weight
  FROM periods
  GROUP BY event, unit, stack),
functions AS (
  SELECT event, unit, weight, base_weight, try_element_at(stack, -1) AS leaf,
         explode(array_distinct(stack)) AS name
  FROM summed),
compared AS (
  SELECT event, unit, name,
         sum(CASE WHEN name = leaf THEN weight ELSE 0 END) AS self,
         sum(CASE WHEN name = leaf THEN base_weight ELSE 0 END) AS base_self,
         sum(weight) AS total,
         sum(base_weight) AS base_total
  FROM functions
  GROUP BY event, unit, name)
SELECT event, unit, name,
       CASE WHEN max(base_total) OVER () = 0
              THEN raise_error('the base has no samples: set both base_since and base_until to times that have')
            WHEN max(total) OVER () = 0 THEN raise_error('there are no samples from since to until')
            ELSE self - base_self END AS change,
       self, base_self, total, base_total
FROM compared
ORDER BY event, abs(self - base_self) DESC, abs(total - base_total) DESC, name;
