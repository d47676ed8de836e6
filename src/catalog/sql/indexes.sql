-- Index 0 is a heap, which may be partitioned too.
SELECT i.object_id, i.index_id AS id, COALESCE(i.name, '') AS name, LOWER(i.type_desc) AS kind, i.is_primary_key, i.is_unique,
       i.is_unique_constraint, i.is_disabled, {filter}, i.ignore_dup_key, i.fill_factor,
       i.is_padded, i.allow_row_locks, i.allow_page_locks, d.type AS space_kind, d.is_default AS is_in_default_space
FROM sys.indexes AS i
LEFT JOIN sys.data_spaces AS d ON d.data_space_id = i.data_space_id
WHERE i.object_id {in_scope} AND i.is_hypothetical = 0
ORDER BY i.object_id, i.index_id;
