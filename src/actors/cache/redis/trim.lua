-- Runs after a handle is stored, and drops those of its caller for which there is no room.
-- Gives Redis's maxmemory, and whether the new handle is still there.
local own_index, giving_way = KEYS[1], { unpack(KEYS, 2) }
local new_handle, room, places = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local function drop(index, handle)
  redis.call('DEL', handle)
  redis.call('ZREM', index, handle)
end

for _, handle in ipairs(redis.call('ZREVRANGE', own_index, 0, -1)) do
  local bytes = redis.call('HGET', handle, 'bytes')
  if bytes then room, places = room - tonumber(bytes), places - 1 end
  if not bytes or room < 0 or places < 0 then drop(own_index, handle) end
end

-- A full Redis would evict undo records and tokens, so the kinds that give way leave a quarter of it free.
-- A user that may not call INFO gets a table with the error.
local info = redis.pcall('INFO', 'memory')
local most = type(info) == 'string' and tonumber(info:match('maxmemory:(%d+)')) or 0
if most > 0 then
  local excess = tonumber(info:match('used_memory:(%d+)')) - most * 3 / 4
  local gives_way = false
  for _, index in ipairs(giving_way) do
    gives_way = gives_way or index == own_index
    for _, handle in ipairs(excess > 0 and redis.call('ZRANGE', index, 0, -1) or {}) do
      if excess > 0 and handle ~= new_handle then
        excess = excess - tonumber(redis.call('HGET', handle, 'bytes') or 0)
        drop(index, handle)
      end
    end
  end
  if excess > 0 and gives_way then
    drop(own_index, new_handle)
  end
end
return { most, redis.call('EXISTS', new_handle) }
