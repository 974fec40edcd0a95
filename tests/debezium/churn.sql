-- A pgbench script. Its updates leave TOASTed values as they are.
\set id random(1, 130)
\set item random(1, 30)
UPDATE kinds SET counter = counter + 1 WHERE id = :id;
INSERT INTO stock VALUES (:item, 'n', 1)
ON CONFLICT (shop, item) DO UPDATE SET amount = stock.amount + 1;
DELETE FROM stock WHERE shop = 'n' AND item = (:item * 7) % 31;
INSERT INTO sessions VALUES (gen_random_uuid(), :id);
