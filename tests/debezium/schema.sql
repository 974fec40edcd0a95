-- The tables that the mirror test has beside pgbench's.

CREATE TABLE kinds (
    id int PRIMARY KEY,
    counter int NOT NULL,
    small smallint,
    large bigint,
    price numeric(12, 2),
    wide numeric(38, 10),
    bare numeric,
    single real,
    twice double precision,
    flag boolean,
    words text,
    bytes bytea,
    tag uuid,
    loose json,
    document jsonb,
    born date,
    alarm time,
    wall_clock timestamp,
    instant timestamptz,
    span interval,
    numbers int[],
    labels text[]
);

-- Hashes, which do not compress enough to stay in the row.
CREATE FUNCTION noise(seed int) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT md5(seed || '.' || n) FROM generate_series(1, 300) n
$$;

CREATE PROCEDURE add_plain(first int, last int) LANGUAGE sql AS $$
    INSERT INTO kinds (
        id, counter, small, large, price, wide, bare, single, twice, flag, words, bytes, tag,
        loose, document, born, alarm, wall_clock, instant, span, numbers, labels
    )
    SELECT
        n, 0, n, n * 10000000000, n * -1.01, n / 7.0, n / 8.0, n / 3.0, n / 3.0, n % 2 = 0,
        'row ' || n, int4send(n), md5(n::text)::uuid, json_build_object('n', n),
        jsonb_build_object('n', ARRAY[n]), date '2024-02-28' + n,
        time '00:00' + n * interval '61.000007 s',
        timestamp '2024-01-01' + n * interval '1 day 0.000001 s',
        timestamptz '2024-01-01 00:00+05:30' + n * interval '1 day 0.001 s',
        n * interval '1 day 1 s', ARRAY[n, -n], ARRAY['a', n::text]
    FROM generate_series(first, last) n
$$;

CREATE PROCEDURE add_toasted(first int, last int) LANGUAGE sql AS $$
    INSERT INTO kinds (id, counter, words, bytes, document, numbers, labels)
    SELECT
        n, 0, string_agg(hash, ' '), decode(string_agg(hash, ''), 'hex'), jsonb_agg(hash),
        array_agg(hashtext(hash)) || array_agg(hashtext(hash || 'a'))
            || array_agg(hashtext(hash || 'b')),
        array_agg(hash)
    FROM generate_series(first, last) n, noise(n) hash
    GROUP BY n
$$;

-- Five rows: nulls, the least values, the greatest, empty ones, and infinities.
CREATE PROCEDURE add_extremes(first int) LANGUAGE sql AS $$
    INSERT INTO kinds (id, counter) VALUES (first, 0);
    INSERT INTO kinds (
        id, counter, small, large, price, wide, bare, single, twice, flag, words, bytes, tag,
        loose, document, born, alarm, wall_clock, instant, span, numbers, labels
    ) VALUES (
        first + 1, 0, -32768, -9223372036854775808, -9999999999.99,
        -9999999999999999999999999999.9999999999, -1e-45, 'NaN', 'NaN', false,
        E'"quoted"\\\n\tsnö ❄ 🧊', '\x00ff', '00000000-0000-0000-0000-000000000000',
        '{ "b":1,  "a": [1.50] }', '{"b": 1, "a": [1.50, null]}', '1600-01-01', '00:00',
        '1969-12-31 23:59:59.999999', '1900-01-01 00:00+14', '-1 day -0.5 s',
        '{-2147483648,NULL}', '{"a,b",NULL,"NULL",""}'
    ), (
        first + 2, 0, 32767, 9223372036854775807, 9999999999.99,
        9999999999999999999999999999.9999999999, 1e45 + 0.5, 3.4028235e38,
        1.7976931348623157e308, true, 'null', '\x80', 'ffffffff-ffff-ffff-ffff-ffffffffffff',
        'null', '"text"', '9999-12-31', '23:59:59.999999', '9999-12-31 23:59:59.999999',
        '9999-12-31 23:59:59.999999Z', '10000 days 0.000001 s', '{2147483647}', '{"❄"}'
    ), (
        first + 3, 0, 0, 0, 0, 0, 0, 0, 0, false, '', '', NULL, '{}', '[]', '1970-01-01', '12:00',
        '1970-01-01', '1970-01-01 00:00Z', '0', '{}', '{}'
    );
    INSERT INTO kinds (id, counter, bare, single, twice)
    VALUES (first + 4, 0, 1200, '-Infinity', 'Infinity');
$$;

-- The key's columns are in another order than the table's.
CREATE TABLE stock (item int, shop text, amount int, PRIMARY KEY (shop, item));

CREATE TABLE sessions (id uuid PRIMARY KEY, visits int);

CALL add_plain(1, 50);
CALL add_toasted(101, 110);
CALL add_extremes(201);
INSERT INTO stock SELECT item, shop, 0 FROM generate_series(1, 20) item, unnest('{n,s}'::text[]) shop;
INSERT INTO sessions SELECT md5(n::text)::uuid, n FROM generate_series(1, 20) n;
