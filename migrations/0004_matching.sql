-- Ids that differ only in leading zeros, letter case or Unicode form are now one id. The keys of `line_facts` and
-- `sku_lines`, and `sku_id` and `asn_id` of `dead_letters`, are made from the form that they share. While this table
-- exists, the service files older rows anew when it starts.
CREATE TABLE spellings_to_join ();
-- An owner who works as itself has given these rights up, and does so again at the end of that start.
GRANT DELETE ON line_facts, sku_lines TO CURRENT_USER;

CREATE OR REPLACE VIEW changes AS
SELECT change.change, change.kind, movement.*
FROM change_pages,
string_to_table(rtrim(lines, E'\n'), E'\n') AS line,
json_to_record(line::json) AS change (change bigint, kind text, movement json),
json_to_record(change.movement) AS movement (
    movement_id bigint, sku_id text, asn_id text, event_type text, quantity numeric, uom text,
    event_ts timestamptz, instant_key timestamptz, "precision" text, fiscal_day date, receiving_entity text,
    winner_node text, amount numeric, currency text, event_id text, lot text, location text, occurred_on date,
    reported_sku_id text, reported_quantity numeric, reported_uom text);

CREATE OR REPLACE VIEW movements AS
SELECT changes.* FROM changes LEFT JOIN superseded USING (change)
WHERE kind <> 'WITHDRAWN' AND by_change IS NULL;
