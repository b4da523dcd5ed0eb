//! The SQL functions that are known to touch no table.

/// Those of PostgreSQL, MariaDB and SQLite, and of their usual extensions.
const NAMES: &str = "
    abs acos adddate age any any_value array ascii asin atan atan2 avg bin bool_and bool_or btrim cardinality cbrt ceil
    ceiling changes char char_length character_length chr clock_timestamp coalesce concat concat_ws conv convert
    convert_from convert_to convert_tz corr cos count crc32 crypt cume_dist curdate currval curtime date datediff
    datetime day dayofmonth dayofweek dayofyear decode degrees dense_rank digest div elt encode every exp field
    find_in_set first_value floor format found_rows from_unixtime gcd gen_salt glob greatest group_concat grouping hex
    hmac host hour if ifnull iif initcap instr isempty isfinite isnull julianday lag last_day last_insert_id
    last_insert_rowid last_value lastval lcase lead least left length levenshtein like ln localtime localtimestamp
    locate log log10 log2 lower lower_inc lpad ltrim max md5 microsecond min minute mod mode month network nextval now
    nth_value ntile nullif num_nonnulls num_nulls octet_length percent_rank percentile_cont percentile_disc
    phraseto_tsquery pi plainto_tsquery position pow power printf quarter quote quote_ident quote_literal radians rand
    random randomblob rank release_lock repeat replace reverse right round row row_count row_number row_to_json rpad
    rtrim second set_config setseed setval setweight sha sha1 sha2 sha224 sha256 sha384 sha512 sign similarity sin
    split_part sqrt starts_with statement_timestamp std str_to_date strftime strpos subdate substr substring
    substring_index sum sysdate tan time timediff timeofday timestamp timestampadd timestampdiff timezone total
    transaction_timestamp translate trim trunc truncate typeof ucase unaccent unhex unicode unix_timestamp unixepoch
    unnest upper upper_inc uuid uuidv4 uuidv7 value values variance version websearch_to_tsquery week weekday
    width_bucket word_similarity year yearweek zeroblob
    daterange int4range int8range numrange tsrange tstzrange hashtext hashtextextended";

const PREFIXES: &str = "
    array_ bit_ current_ date_ gen_random_ generate_ inet_ json justify_ make_ pg_ regexp_ st_ stddev string_ to_ ts_
    txid_ utc_ uuid_ var_";

pub(super) fn is_built_in(name: &str) -> bool {
    NAMES.split_whitespace().any(|known| known == name)
        || PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix))
}

pub(super) fn takes_lock(name: &str) -> bool {
    matches!(
        name,
        "get_lock"
            | "pg_advisory_lock"
            | "pg_advisory_xact_lock"
            | "pg_try_advisory_lock"
            | "pg_try_advisory_xact_lock"
    )
}

pub(super) fn is_clock(name: &str) -> bool {
    name.starts_with("current_") && name.contains("time")
        || matches!(
            name,
            "clock_timestamp"
                | "current_date"
                | "datetime"
                | "localtimestamp"
                | "now"
                | "statement_timestamp"
                | "strftime"
                | "sysdate"
                | "transaction_timestamp"
                | "unix_timestamp"
                | "unixepoch"
                | "utc_timestamp"
        )
}
